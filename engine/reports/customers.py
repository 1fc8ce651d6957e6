"""Finding customers, showing their records, and exporting them. These read MongoDB alone."""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from adapters.mongo.audit import Audit
from adapters.mongo.customer_values import CustomerValues
from adapters.mongo.customers import CustomerFilter, Customers, plain_name
from adapters.mongo.opt_outs import OptOuts
from adapters.services import Services
from engine.results import Page, Result, Time
from genjin.customers.record import CustomerRecord
from genjin.errors import Conflict, NotFound
from genjin.lists.customer_file import ExportColumns
from genjin.lists.writer import BYTE_ORDER_MARK, csv_lines
from genjin.times import format_time

_PAGE = 1000
_MOST_NAMED = 10


@dataclass(frozen=True, kw_only=True)
class CustomerSearch:
    """Every criterion that is given must match."""

    name: str | None = None
    """Any part of the name, or of an employee's remark."""
    alias: str | None = None
    """The value of any alias, or the customer's id."""
    tag: str | None = None
    employee: str | None = None


class Customer(Result):
    """What an expression reads as `customer`."""

    id: str
    name: str | None
    added_at: Time | None
    """When the first of their present employees added them."""
    state: str | None
    employees: list[str]
    tags: list[str]
    aliases: dict[str, str]
    attributes: dict[str, Any]
    last: dict[str, Time]
    """For each type of event, when the latest one happened."""
    opted_out: bool


class CustomerContact(Result):
    employee_id: str
    employee_name: str | None
    added_at: Time
    state: str | None
    remark: str | None
    tags: list[str]


class ShownCustomer(Customer):
    contacts: list[CustomerContact]


async def list_customers(
    services: Services, workspace: str, wanted: CustomerSearch, *, limit: int = 100, after: str | None = None
) -> Page[Customer]:
    """In the order of their ids."""
    found = await _filter(services, workspace, wanted)
    records, following = await services.get(Customers).page(workspace, found, limit=limit, after=after)
    return Page(items=await _with_opt_outs(services, workspace, records), next=following)


async def count_customers(services: Services, workspace: str, wanted: CustomerSearch) -> int:
    return await services.get(Customers).count(workspace, await _filter(services, workspace, wanted))


async def show_customer(services: Services, workspace: str, who: str) -> ShownCustomer:
    """`who` is an id, an alias or a name."""
    if (customer := await find_customer(services, workspace, who)) is None:
        raise NotFound(f"the workspace {workspace} has no customer with the id, alias or name {who[:100]!r}")
    values, zone = services.get(CustomerValues), services.settings.workspace(workspace).zone
    record = await values.record(workspace, customer)
    contacts = [
        CustomerContact(
            employee_id=contact.employee_id,
            employee_name=(await values.employee(workspace, contact.employee_id) or {})["name"],
            added_at=format_time(contact.added_at, zone),
            state=contact.state,
            remark=contact.remark,
            tags=[tag.name for tag in contact.tags if tag.name],
        )
        for contact in record.contacts
    ]
    [shown] = await _with_opt_outs(services, workspace, [record])
    return ShownCustomer(**dict(shown), contacts=contacts)


async def find_customer(services: Services, workspace: str, who: str) -> str | None:
    """The id of the customer who has this id, or else this alias, or else this whole name or remark.

    Raises `Conflict` if several have the name.
    """
    if by_id := await _with_id_or_alias(services, workspace, who):
        return by_id[0]
    if not plain_name(who):
        return None
    wanted = CustomerFilter(name=who, whole_name=True)
    named, more = await services.get(Customers).page(workspace, wanted, limit=_MOST_NAMED, after=None)
    if len(named) > 1:
        listed = ", ".join(f"{record.id} (with {record.latest_employee or 'no employee'})" for record in named)
        raise Conflict(f"several customers are called {who}: give the id of one of {listed}{', ...' if more else ''}")
    return named[0].id if named else None


async def export_customers(
    services: Services,
    workspace: str,
    wanted: CustomerSearch,
    *,
    by: str,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> AsyncIterator[str]:
    """A CSV file, part by part. It has everyone's phone numbers, so making one is audited."""
    customers, found = services.get(Customers), await _filter(services, workspace, wanted)
    total, done = await customers.count(workspace, found), 0
    await services.get(Audit).add(workspace, by, "export customers", detail=f"{total} customers")
    aliases = services.settings.workspace(workspace).aliases
    columns = ExportColumns(aliases, await customers.attribute_names(workspace, found))
    yield BYTE_ORDER_MARK + csv_lines([columns.header()])
    async for page in customers.each(workspace, found, size=_PAGE):
        yield csv_lines(columns.row(each.to_json()) for each in await _with_opt_outs(services, workspace, page))
        progress(done := done + len(page), total)


async def _filter(services: Services, workspace: str, wanted: CustomerSearch) -> CustomerFilter:
    ids = None if wanted.alias is None else await _with_id_or_alias(services, workspace, wanted.alias)
    return CustomerFilter(ids=ids, name=wanted.name, tag=wanted.tag, employee=wanted.employee)


async def _with_id_or_alias(services: Services, workspace: str, text: str) -> list[str]:
    customers, rules = services.get(Customers), services.settings.workspace(workspace).alias_rules
    owners = [await customers.owner(workspace, [alias]) for alias in rules.among(dict.fromkeys(rules.names, text))]
    is_an_id = await customers.is_known(workspace, text) or await services.get(OptOuts).is_opted_out(workspace, text)
    return list(dict.fromkeys(filter(None, [text if is_an_id else None, *owners])))


async def _with_opt_outs(services: Services, workspace: str, records: Sequence[CustomerRecord]) -> list[Customer]:
    zone = services.settings.workspace(workspace).zone
    opted_out = await services.get(OptOuts).among(workspace, (record.id for record in records))
    return [Customer.model_validate(record.values(zone, opted_out=record.id in opted_out)) for record in records]
