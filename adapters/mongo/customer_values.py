"""What expressions read as `customer` and `employee`."""

from adapters.mongo.customers import Customers
from adapters.mongo.employees import Employees
from adapters.mongo.inbox import Inbox
from adapters.mongo.opt_outs import OptOuts
from adapters.services import Service, Services
from genjin.customers.copies import RecordCopy, WantedCopy
from genjin.customers.record import CustomerRecord
from genjin.jsondata import JsonObject


class CustomerValues(Service):
    """Concurrent callers share every round trip."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._inbox = services.get(Inbox)
        self._customers = services.get(Customers)
        self._employees = services.get(Employees)
        self._opt_outs = services.get(OptOuts)

    async def record(self, workspace: str, customer: str) -> CustomerRecord:
        """With every event that has been stored, whether or not a router has come to it."""
        # In this order, since a router writes an event into the record before it marks the event as routed.
        unrouted = await self._inbox.unrouted_of(workspace, customer)
        record = await self._customers.get(workspace, customer)
        for event in unrouted:
            record.take_event(event)
        return record

    async def copy(self, wanted: WantedCopy) -> RecordCopy:
        """It reads only what the wanted fields need."""
        workspace, customer, employee = wanted.workspace, None, wanted.employee
        if wanted.customer and (wanted.customer_fields or not employee):
            record = await self.record(workspace, wanted.customer)
            is_read = "optedOut" in wanted.customer_fields
            opted_out = is_read and await self._opt_outs.is_opted_out(workspace, wanted.customer)
            customer = record.values(self._services.settings.workspace(workspace).zone, opted_out=opted_out)
            employee = employee or record.latest_employee
        if "name" in wanted.employee_fields:
            return wanted.cut_from(customer, await self.employee(workspace, employee))
        return wanted.cut_from(customer, {"id": employee} if employee else None)

    async def employee(self, workspace: str, employee: str | None) -> JsonObject | None:
        if employee is None:
            return None
        known = await self._employees.get(workspace, employee)
        return {"id": employee, "name": known.name if known else None}
