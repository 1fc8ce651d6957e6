"""Imports customers and employees from WeCom, and raises the removals and departures whose callbacks were lost."""

import asyncio
import uuid
from collections.abc import Callable
from typing import Literal

import stamina

from adapters.background import for_each
from adapters.checkpoints import checkpoint
from adapters.clock import now_ms
from adapters.mongo.customers import CustomerFilter, Customers
from adapters.mongo.employees import Employee, Employees, Import
from adapters.mongo.filters import InstanceFilter
from adapters.mongo.inbox import Inbox
from adapters.mongo.instance_search import InstanceSearch
from adapters.services import Services
from adapters.wecom import contacts
from adapters.wecom.api import Api
from adapters.wecom.errcodes import UNKNOWN_EMPLOYEE, NeedsAdmin
from adapters.wecom.half_added import contact_changes, half_added_at
from adapters.wecom.listings import Listings, imported_listing
from adapters.wecom.tags import tag_names
from engine.results import Result, omitted_if_none
from engine.runtime.customer_records import RecordKeeper
from genjin.customers.record import EMPLOYEE_LEFT, CustomerRecord
from genjin.durations import HOUR, MINUTE, SECOND
from genjin.errors import ActionError, PermanentError, RetryableError
from genjin.events import CUSTOMER, EMPLOYEE, Event, key_text
from genjin.jsondata import JsonObject

Stage = Literal["importing", "checking"]
Progress = Callable[[Stage, int], None]
"""Told how many contacts have been imported, and then how many running instances have been checked."""

_LONGEST_WAIT = MINUTE + 5 * SECOND
# What an older import read is too stale to build on.
_RESUMES_FOR = 12 * HOUR
_PAGE = 500
# One employee's pages come one after another, and each waits for WeCom and then for MongoDB.
_EMPLOYEES_AT_ONCE = 4
_MOST_PROBLEMS = 1000


class MissedEvent(Result):
    type: str
    employee_id: str
    customer_id: str | None = omitted_if_none("An employee's departure has none.")
    by: str | None = omitted_if_none("Who ended the contact, for a removal.")


class SyncProblem(Result):
    employee_id: str | None
    """Null if the list of employees could not be read."""
    message: str


class Synced(Result):
    resumed: bool
    """Whether it went on with an import that had been interrupted."""
    employees: int
    contacts: int
    """Each pair of an employee and a customer that WeCom lists."""
    dropped: int
    """The contacts in genjin's records that WeCom no longer has."""
    checked: int
    """The running instances that were compared with WeCom's contacts."""
    events: list[MissedEvent]
    problems: list[SyncProblem]
    """What could not be read, up to the first thousand. It never counts as a removal."""


async def sync_customers(
    services: Services,
    workspace: str,
    *,
    employee: str | None = None,
    dry_run: bool = False,
    progress: Progress = lambda stage, done: None,
) -> Synced:
    """If an import was interrupted, this goes on with it. Starting a second one beside it does no harm."""
    api, store = Api(services, workspace), services.get(Employees)
    await api.token()
    last = await store.last_import(workspace)
    is_whole = not (employee or dry_run)
    resumes = is_whole and last.ended_at < last.began_at and now_ms() - last.began_at < _RESUMES_FOR
    began_at = last.began_at if resumes else now_ms()
    if not dry_run:
        await services.get(RecordKeeper).take_earlier_events()
    if is_whole:
        await store.set_last_import(workspace, Import(began_at=began_at, ended_at=last.ended_at))

    sync = _Sync(api, began_at, only=employee, dry_run=dry_run, progress=progress)
    await sync.import_contacts()
    await sync.check_instances()
    await sync.drop_unlisted_contacts()
    if is_whole:
        await store.set_last_import(workspace, Import(began_at=began_at, ended_at=now_ms()))
    return Synced(
        resumed=resumes,
        employees=len(sync.imported),
        contacts=sync.contacts,
        dropped=sync.dropped,
        checked=sync.checked,
        events=sorted(sync.events.values(), key=lambda event: (event.employee_id, event.customer_id or "")),
        problems=sorted(sync.problems, key=lambda problem: problem.employee_id or ""),
    )


class _Sync:
    """Each contact that WeCom lists is marked in its record, so the lists themselves are not kept in memory."""

    def __init__(self, api: Api, began_at: int, *, only: str | None, dry_run: bool, progress: Progress) -> None:
        self._api, self._services, self._workspace = api, api.services, api.workspace
        self._began_at, self._only, self._dry_run, self._progress = began_at, only, dry_run, progress
        self._customers, self._employees = api.services.get(Customers), api.services.get(Employees)
        self._tag_names: dict[str, str | None] = {}
        self._tried: set[str] = set()
        self._departed: set[str] = set()
        self._listed_in_dry_run: set[tuple[str, str]] = set()
        self.imported: set[str] = set()
        self.contacts = self.dropped = self.checked = 0
        self.events: dict[tuple[str, str | None], MissedEvent] = {}
        self.problems: list[SyncProblem] = []

    # Importing.

    async def import_contacts(self) -> None:
        if self._only:
            await self._try_to_import(self._only)
            return
        try:
            listed = await _with_retries(contacts.read_employees, self._api)
        except ActionError as error:
            listed = []
            self._problem(None, error.message)
        # One who has contacts in the records and is not listed may have left.
        employees = (*listed, *await self._customers.employees(self._workspace))
        await for_each(employees, self._try_to_import, at_once=_EMPLOYEES_AT_ONCE)

    async def _try_to_import(self, employee: str) -> None:
        if employee.lower() in self._tried:
            return
        self._tried.add(employee.lower())
        try:
            await self._import(employee)
        except ActionError as error:
            if error.code in UNKNOWN_EMPLOYEE:
                self._departed.add(employee.lower())
            else:
                self._problem(employee, error.message)
        else:
            self.imported.add(employee.lower())

    async def _import(self, employee: str) -> None:
        known = await self._employees.get(self._workspace, employee)
        if known and known.import_began_at == self._began_at:
            cursor, count, is_done = known.import_cursor, known.imported, known.import_cursor is None
        else:
            cursor, count, is_done = None, 0, False
        resumed_at = cursor
        self.contacts += count
        while not is_done:
            asked_at = now_ms()
            try:
                rows, cursor = await _with_retries(contacts.read_contacts_page, self._api, employee, cursor)
            except PermanentError as error:
                if cursor is None or cursor != resumed_at or isinstance(error, NeedsAdmin):
                    raise
                # WeCom does not say how long a cursor lasts.
                self.contacts -= count
                cursor, resumed_at, count = None, None, 0
                continue
            count, is_done = count + len(rows), cursor is None
            await self._keep(employee, rows, asked_at)
            if not self._dry_run:
                name = await _with_retries(contacts.read_employee_name, self._api, employee) if is_done else None
                state = Employee(
                    id=employee, name=name, import_began_at=self._began_at, import_cursor=cursor, imported=count
                )
                await self._employees.put(self._workspace, state)
            self.contacts += len(rows)
            checkpoint("imported", employee)
            self._progress("importing", self.contacts)

    async def _keep(self, employee: str, rows: list[JsonObject], asked_at: int) -> None:
        if self._dry_run:
            self._listed_in_dry_run.update(
                (employee.lower(), row["external_contact"]["external_userid"]) for row in rows
            )
            return
        if unmet := {tag for row in rows for tag in row["follow_info"].get("tag_id") or ()} - self._tag_names.keys():
            # A rule group's tags are not in the library, and must not cause a read of it for every page.
            self._tag_names |= dict.fromkeys(unmet) | await _with_retries(tag_names, self._api)
        listings = [imported_listing(row, self._tag_names, asked_at) for row in rows]
        keep = self._services.get(Listings).keep
        for refusal in await asyncio.gather(*(keep(self._workspace, each, source="import") for each in listings)):
            if refusal:
                self._problem(employee, f"a customer was imported without their unionId, since {refusal}")

    def _was_listed(self, record: CustomerRecord, employee: str) -> bool:
        contact = record.contact(employee)
        is_marked = contact is not None and contact.current_at >= self._began_at
        return is_marked or (employee.lower(), record.id) in self._listed_in_dry_run

    # Finding what was missed.

    async def check_instances(self) -> None:
        latest_starts: dict[str, tuple[int, str]] = {}
        async for page in self._services.get(InstanceSearch).each(self._workspace, InstanceFilter(), ["running"]):
            pairs = [pair for record in page if (pair := self._pair_in(record.trigger))]
            for employee, _, _ in pairs:
                await self._try_to_import(employee)
            records = await asyncio.gather(*(self._customers.get(self._workspace, pair[1]) for pair in pairs))
            for (employee, customer, started), record in zip(pairs, records, strict=True):
                compared = employee.lower()
                self.checked += compared in self.imported or compared in self._departed
                if compared in self._departed:
                    latest_starts[compared] = max((started, employee), latest_starts.get(compared, (0, "")))
                elif compared in self.imported and not self._was_listed(record, employee):
                    await self._raise_if_removed(employee, customer, started)
            self._progress("checking", self.checked)
        for started, employee in latest_starts.values():
            await self._raise(await _missed_departure(self._api, employee, started))

    def _pair_in(self, trigger: Event) -> tuple[str, str, int] | None:
        employee, customer = key_text(trigger.data.get(EMPLOYEE)), key_text(trigger.data.get(CUSTOMER))
        # The gateway's ids are not WeCom's.
        if not (employee and customer) or trigger.source == "gateway":
            return None
        return (employee, customer, trigger.time) if (self._only or employee).lower() == employee.lower() else None

    async def _raise_if_removed(self, employee: str, customer: str, started: int) -> None:
        if (employee.lower(), customer) not in self.events:
            try:
                await self._raise(await _with_retries(_missed_removal, self._api, employee, customer, started))
            except ActionError as error:
                self._problem(employee, error.message)

    async def _raise(self, event: Event | None) -> None:
        if event:
            missed = MissedEvent.model_validate({"type": event.type, **event.data})
            self.events[missed.employee_id.lower(), missed.customer_id] = missed
            if not self._dry_run:
                await self._services.get(Inbox).store(self._workspace, [event])

    async def drop_unlisted_contacts(self) -> None:
        """No event is raised for these, since an import starts no flow."""
        for employee in sorted(self._departed):
            self.dropped += await self._customers.count(self._workspace, CustomerFilter(employee=employee))
            if not self._dry_run:
                await self._customers.drop_employee(self._workspace, employee, now_ms())
        for employee in sorted(self.imported):
            wanted = CustomerFilter(employee=employee, not_listed_since=self._began_at)
            async for page in self._customers.each(self._workspace, wanted, size=_PAGE):
                for record in (record for record in page if not self._was_listed(record, employee)):
                    try:
                        await self._drop_if_removed(employee, record.id)
                    except ActionError as error:
                        self._problem(employee, error.message)

    async def _drop_if_removed(self, employee: str, customer: str) -> None:
        """A list read in pages can skip someone, so each absence is confirmed by itself."""
        asked_at = now_ms()
        if employee not in await _with_retries(contacts.read_followers, self._api, customer):
            self.dropped += 1
            if not self._dry_run:
                await self._customers.change(
                    self._workspace, customer, lambda record: record.drop_contact(employee, asked_at=asked_at)
                )

    def _problem(self, employee: str | None, message: str) -> None:
        if len(self.problems) < _MOST_PROBLEMS:
            self.problems.append(SyncProblem(employee_id=employee, message=message))


def _wait_after(error: BaseException) -> bool | float:
    """For stamina: false to give up, true for its own growing gap, or the seconds for which a rate limit lasts."""
    if not isinstance(error, RetryableError):
        return False
    return min(error.retry_after_ms, _LONGEST_WAIT) / SECOND if error.retry_after_ms else True


_with_retries = stamina.AsyncRetryingCaller(attempts=4, timeout=None, wait_initial=1).on(_wait_after)


async def _missed_departure(api: Api, employee: str, started: int) -> Event | None:
    """None if the inbox has the departure already."""
    for event in await api.services.get(Inbox).since(api.workspace, EMPLOYEE_LEFT, started):
        if str(event.data.get(EMPLOYEE)).lower() == employee.lower() and event.time >= started - started % SECOND:
            return None
    return Event(id=uuid.uuid4().hex, type=EMPLOYEE_LEFT, time=now_ms(), data={EMPLOYEE: employee}, source="sync")


async def _missed_removal(api: Api, employee: str, customer: str, started: int) -> Event | None:
    # Dated before the read, so that it cannot void the flow of a customer who comes back meanwhile.
    time = now_ms()
    followers = await contacts.read_followers(api, customer)
    changes = await contact_changes(api.services, api.workspace, employee, customer)
    known = changes and changes[-1].type != "friend.added" and changes[-1].time >= started - started % SECOND
    if employee.lower() in followers or known or half_added_at(changes) is not None:
        return None
    handed_over = any(
        record.get("add_way") == contacts.ASSIGNED_BY_ADMIN and record.get("createtime", 0) >= started // SECOND
        for record in followers.values()
    )
    data = {EMPLOYEE: employee, CUSTOMER: customer} | ({} if handed_over else {"by": "employee"})
    kind = "customer.transferred" if handed_over else "friend.removed"
    return Event(id=uuid.uuid4().hex, type=kind, time=time, data=data, source="sync")
