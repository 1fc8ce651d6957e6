"""Keeps customers' records current: from the events that are routed, and from WeCom where a callback has no details."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence

from adapters.background import forever, report, until_it_works
from adapters.batching import Tick
from adapters.clock import now_ms, sleep
from adapters.lanes import Lane
from adapters.mongo.chores import Chores
from adapters.mongo.customers import Customers, Unread
from adapters.mongo.inbox import Inbox, StoredEvent, customer_of, employee_of
from adapters.mongo.notices import WorkNotices
from adapters.mongo.opt_outs import OptOuts
from adapters.mongo.task_members import TaskMembers
from adapters.mongo.tasks import Tasks
from adapters.services import Service, Services
from adapters.wecom.api import Api
from adapters.wecom.errcodes import NeedsAdmin
from adapters.wecom.listings import Listings
from genjin.customers.opt_outs import choice_in, opt_out_by_reply
from genjin.customers.record import EMPLOYEE_LEFT, UPDATED, CustomerRecord
from genjin.durations import DAY, MINUTE, SECOND
from genjin.errors import ActionError, PermanentError
from genjin.events import Event

_READS_AT_ONCE = 8
# With this much else under way, such as a flood of welcomes, new contacts are read one at a time.
_BUSY_FROM = 8
_GAP_WHILE_BUSY = SECOND // 2
_LONGEST_GAP = 30 * MINUTE
_EARLIER_EVENTS = "events of format 1"


async def keep_records(services: Services) -> None:
    """Runs for as long as the worker works."""
    keeper = services.get(RecordKeeper)
    async with asyncio.TaskGroup() as loops:
        loops.create_task(until_it_works("customers.failed", keeper.take_earlier_events))
        loops.create_task(forever("customers", lambda: keeper.read_changed("live")))
        loops.create_task(forever("customers", lambda: keeper.read_changed("bulk")))


def by_customer(events: Iterable[StoredEvent]) -> list[list[StoredEvent]]:
    """The events that change records, in groups that each change one."""
    groups: defaultdict[tuple[str, str | None], list[StoredEvent]] = defaultdict(list)
    for stored in events:
        customer = customer_of(stored.event)
        if (customer or stored.event.type == EMPLOYEE_LEFT) and not stored.event.only_flow:
            groups[stored.workspace, customer].append(stored)
    return list(groups.values())


class RecordKeeper(Service):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._customers = services.get(Customers)
        self._inbox = services.get(Inbox)
        self._opt_outs = services.get(OptOuts)
        self._listings = services.get(Listings)
        self._notices = services.get(WorkNotices)

    async def take_events(self, group: Sequence[StoredEvent]) -> None:
        """One of the groups of `by_customer`. It is safe to repeat."""
        workspace, events = group[0].workspace, [stored.event for stored in group]

        def take(record: CustomerRecord) -> None:
            for event in events:
                record.take_event(event)

        if customer := customer_of(events[0]):
            await self._customers.change(workspace, customer, take)
            if any(event.type == UPDATED for event in events):
                self._notices.announce("customers.live")
        if choices := self._choices(workspace, events):
            # The inbox recorded them, unless its process died between the two writes.
            await self._opt_outs.record(workspace, filter(None, map(choice_in, choices)))
        for event in events:
            if event.type == EMPLOYEE_LEFT and (employee := employee_of(event)):
                await self._customers.drop_employee(workspace, employee, event.time)

    async def withdraw_unsent(self, events: Iterable[StoredEvent]) -> None:
        """Stirs the tasks of the customers who opt out in these events. A task's watcher reads opt-outs itself."""
        customers: defaultdict[str, list[str]] = defaultdict(list)
        for stored in events:
            for choice in map(choice_in, self._choices(stored.workspace, [stored.event])):
                if choice and choice.opts_out:
                    customers[stored.workspace].append(choice.customer)
        for workspace, opted_out in customers.items():
            entries = await self._services.get(TaskMembers).addressed_to(workspace, opted_out)
            await asyncio.gather(*map(self._services.get(Tasks).stir, {entry.task for entry in entries if entry.task}))

    def _choices(self, workspace: str, events: Sequence[Event]) -> list[Event]:
        words = self._services.settings.workspace(workspace).opt_out_words
        return [event for event in (opt_out_by_reply(each, words) or each for each in events) if choice_in(event)]

    async def take_unrouted(self, workspace: str) -> None:
        """For work that reads every record, and must not miss what waits in a backlog."""
        async for page in self._inbox.unrouted(workspace):
            await asyncio.gather(*map(self.take_events, by_customer(page)))

    async def take_earlier_events(self) -> None:
        """Those that genjin stored before it kept records: removals, purchases and opt-outs count from then on."""
        chores = self._services.get(Chores)
        notes = await chores.notes(_EARLIER_EVENTS)
        if notes.get("done"):
            return
        async for page in self._inbox.of_format_1(after=notes.get("position", 0)):
            departures = [stored for stored in page if stored.event.type == EMPLOYEE_LEFT]
            others = [stored for stored in page if stored.event.type != EMPLOYEE_LEFT]
            # A departure ends only the contacts that are in the records by then.
            for events in (others, departures):
                await asyncio.gather(*map(self.take_events, by_customer(events)))
            await self.withdraw_unsent(others)
            await chores.note(_EARLIER_EVENTS, position=page[-1].event.position)
        await chores.note(_EARLIER_EVENTS, done=True)

    async def read_changed(self, lane: Lane) -> None:
        """One round of the loop that reads the customers whom a callback has named."""
        uses_wecom = any(workspace.wecom for workspace in self._services.settings.workspaces.values())
        gives_way = lane == "bulk" and self._services.get(Tick).crowd >= _BUSY_FROM
        taken = await self._customers.take_unread(lane, 1 if gives_way else _READS_AT_ONCE) if uses_wecom else []
        await asyncio.gather(*map(self._read_or_postpone, taken))
        if not taken:
            await self._notices.wait(f"customers.{lane}")
        elif gives_way:
            await sleep(_GAP_WHILE_BUSY)

    async def _read_or_postpone(self, unread: Unread) -> None:
        asked_at = now_ms()
        try:
            await self.read_from_wecom(unread.workspace, unread.customer)
        except ActionError as error:
            age = asked_at - unread.changed_at
            # WeCom does not know them, or has failed for so long that the daily import is about to come.
            if (isinstance(error, PermanentError) and not isinstance(error, NeedsAdmin)) or age > DAY:
                await self._customers.change(unread.workspace, unread.customer, lambda r: r.give_up_reading(asked_at))
            else:
                report("customer.read_failed", error, workspace=unread.workspace)
                gap = min(max(age, SECOND), _LONGEST_GAP)
                await self._customers.read_later(unread, max(gap, error.retry_after_ms or 0))

    async def read_from_wecom(self, workspace: str, customer: str) -> None:
        api = Api(self._services, workspace)
        _, followers = await self._listings.read(api, customer)
        for follower in followers.values():
            await self._listings.name_employee(api, follower["userid"])
