"""Today's records of the customers in a backtest. genjin keeps no older ones."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from adapters.mongo.customers import CustomerFilter, Customers
from adapters.mongo.employees import Employees
from adapters.mongo.opt_outs import OptOuts
from adapters.services import Services
from genjin.customers.record import CustomerRecord
from genjin.events import CUSTOMER, EMPLOYEE, Event, key_text
from genjin.expressions.reads import reads
from genjin.expressions.roots import EMPTY_RECORDS
from genjin.language.definition import Definition

_PAGE = 2000


class RecordsPage(NamedTuple):
    records: list[CustomerRecord]
    opted_out: set[str]
    employee_names: dict[str, str]


@dataclass(slots=True)
class People:
    """Those whom the replayed triggers name."""

    customers: set[str] = field(default_factory=set)
    employees: set[str] = field(default_factory=set)
    without_employee: set[str] = field(default_factory=set)
    """The customers of triggers that name no employee, so that an action takes one from their record."""

    def note(self, trigger: Event) -> None:
        customer, employee = key_text(trigger.data.get(CUSTOMER)), key_text(trigger.data.get(EMPLOYEE))
        if employee:
            self.employees.add(employee)
        if customer:
            self.customers.add(customer)
        if customer and not employee:
            self.without_employee.add(customer)


async def todays_records(
    services: Services, workspace: str, definitions: Sequence[Definition], people: People
) -> AsyncIterator[RecordsPage]:
    """Every opt-out that matters, and only those records that the flows could read."""
    customers, opt_outs = services.get(Customers), services.get(OptOuts)
    read = {root for each in definitions for flow in each.flows.values() for root in reads(flow)} & EMPTY_RECORDS.keys()
    employees, remaining = set(people.employees), set(people.customers)
    if any(each.flow.schedule for each in definitions):
        read.add("employee")
        async for records in customers.each(workspace, CustomerFilter(contacts_only=True), size=_PAGE):
            ids = [record.id for record in records]
            remaining.difference_update(ids)
            employees.update(contact.employee_id for record in records for contact in record.contacts)
            yield RecordsPage(records, await opt_outs.among(workspace, ids), {})
    listed = list(remaining)
    for ids in (listed[start : start + _PAGE] for start in range(0, len(listed), _PAGE)):
        wanted = ids if read else [customer for customer in ids if customer in people.without_employee]
        records = (
            (await customers.page(workspace, CustomerFilter(ids=wanted), limit=_PAGE, after=None))[0] if wanted else []
        )
        employees.update(contact.employee_id for record in records for contact in record.contacts)
        yield RecordsPage(records, await opt_outs.among(workspace, ids), {})
    if "employee" in read:
        known = [await services.get(Employees).get(workspace, employee) for employee in employees]
        yield RecordsPage([], set(), {each.id.lower(): each.name for each in known if each and each.name})
