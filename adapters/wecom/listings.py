"""Writes what WeCom says about customers and employees into their records."""

from collections.abc import Iterable, Mapping

from cachetools import TTLCache

from adapters.clock import monotonic_ms, now_ms
from adapters.mongo.customers import Customers
from adapters.mongo.employees import Employee, Employees
from adapters.mongo.inbox import Inbox
from adapters.mongo.opt_outs import OptOuts
from adapters.services import Service, Services
from adapters.wecom.api import Api
from adapters.wecom.contacts import read_customer, read_employee_name
from genjin.customers.aliases import UNION_ID
from genjin.customers.edits import AliasTaken
from genjin.customers.opt_outs import choice_in, opt_out_by_tag, plain_word
from genjin.customers.record import Contact, CustomerRecord, Listing, Tag
from genjin.durations import HOUR, SECOND
from genjin.events import Source
from genjin.jsondata import JsonObject


def whole_listing(customer_id: str, customer: JsonObject, followers: Iterable[JsonObject], asked_at: int) -> Listing:
    """Reads the answer of `externalcontact/get`."""
    contacts = [
        _contact(
            each, [Tag(id=tag.get("tag_id"), name=tag.get("tag_name")) for tag in each.get("tags") or []], asked_at
        )
        for each in followers
    ]
    return _listing(customer_id, customer, contacts, asked_at, whole=True)


def imported_listing(row: JsonObject, tag_names: Mapping[str, str | None], asked_at: int) -> Listing:
    """Reads one row of `externalcontact/batch/get_by_user`."""
    customer, follower = row["external_contact"], row["follow_info"]
    tags = [Tag(id=tag_id, name=tag_names.get(tag_id)) for tag_id in follower.get("tag_id") or []]
    return _listing(customer["external_userid"], customer, [_contact(follower, tags, asked_at)], asked_at, whole=False)


def _listing(customer_id: str, customer: JsonObject, contacts: list[Contact], asked_at: int, *, whole: bool) -> Listing:
    name, union_id = customer.get("name") or None, customer.get("unionid") or None
    return Listing(
        customer=customer_id, asked_at=asked_at, name=name, union_id=union_id, contacts=contacts, whole=whole
    )


def _contact(follower: JsonObject, tags: list[Tag], asked_at: int) -> Contact:
    return Contact(
        employee=follower["userid"].lower(),
        employee_id=follower["userid"],
        # With no time, it counts as older than any removal.
        added_at=(follower.get("createtime") or 1) * SECOND,
        state=follower.get("state") or None,
        remark=follower.get("remark") or None,
        tags=tags,
        current_at=asked_at,
    )


class Listings(Service):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._customers = services.get(Customers)
        self._employees = services.get(Employees)
        self._named: TTLCache[tuple[str, str], bool] = TTLCache(10_000, HOUR, monotonic_ms)

    async def read(self, api: Api, customer: str) -> tuple[JsonObject, dict[str, JsonObject]]:
        """As `read_customer`, and the answer is kept in the record."""
        asked_at = now_ms()
        profile, followers = await read_customer(api, customer)
        await self.keep(api.workspace, whole_listing(customer, profile, followers.values(), asked_at), source="wecom")
        return profile, followers

    async def keep(self, workspace: str, listing: Listing, *, source: Source) -> AliasTaken | None:
        """Returns the refusal, if the customer's `unionId` is another's. The rest is kept all the same."""
        for contact in listing.contacts:
            await self.notice_opt_out_tag(workspace, listing.customer, contact.employee_id, contact.tags, source=source)
        claims = listing.union_id and UNION_ID in self._services.settings.workspace(workspace).aliases

        def take(record: CustomerRecord) -> None:
            record.take_listing(listing)
            if claims and record.accepts_listings:
                record.merge({UNION_ID: listing.union_id}, {})

        try:
            await self._customers.change(workspace, listing.customer, take)
        except AliasTaken as refusal:
            await self._customers.change(workspace, listing.customer, lambda record: record.take_listing(listing))
            return refusal
        return None

    async def notice_opt_out_tag(
        self, workspace: str, customer: str, employee: str, tags: Iterable[Tag], *, source: Source
    ) -> None:
        """Call this before the tags are written. The tag opts out only when it is new, so that an opt-in can hold."""
        opt_out_tag = plain_word(self._services.settings.workspace(workspace).opt_out_tag)

        def has_it(tags: Iterable[Tag]) -> bool:
            return any(tag.name and plain_word(tag.name) == opt_out_tag for tag in tags)

        if not has_it(tags):
            return
        record = await self._customers.get(workspace, customer)
        known = record.contact(employee)
        if known and has_it(known.tags):
            return
        untagged_at, opt_outs = known.current_at if known else 0, self._services.get(OptOuts)
        event = opt_out_by_tag(customer, employee, untagged_at=untagged_at, now=now_ms(), source=source)
        choice = choice_in(event)
        assert choice
        # An event would bring back the id of an erased customer, or start again the flow that tags those who opt out.
        if record.accepts_listings and not await opt_outs.was_opted_out_before(workspace, choice):
            await self._services.get(Inbox).store(workspace, [event])
        else:
            await opt_outs.record_ahead(workspace, [choice])

    async def name_employee(self, api: Api, employee: str) -> None:
        """Ask for the name of an employee whom genjin has not met. `genjin sync` keeps the others' current."""
        if (api.workspace, employee.lower()) not in self._named:
            if await self._employees.get(api.workspace, employee) is None:
                name = await read_employee_name(api, employee)
                await self._employees.put(api.workspace, Employee(id=employee, name=name))
            self._named[api.workspace, employee.lower()] = True
