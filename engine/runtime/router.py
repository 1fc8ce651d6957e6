"""Takes stored events, wakes the instances that they reach, and starts those that they trigger. At least once."""

import asyncio
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field

import structlog

from adapters.background import Tasks, report
from adapters.clock import now_ms
from adapters.lanes import Lane
from adapters.mongo.catalog import Catalog, LiveFlows
from adapters.mongo.connection import OUTAGE
from adapters.mongo.customer_values import CustomerValues
from adapters.mongo.dead_letters import DeadLetters
from adapters.mongo.inbox import Inbox, StoredEvent, customer_of
from adapters.mongo.notices import WorkNotices
from adapters.mongo.record import Record
from adapters.mongo.tasks import Tasks as MassSendTasks
from adapters.mongo.verdicts import Verdicts
from adapters.services import Service, Services
from adapters.wecom import transfers
from adapters.wecom.consent import CONSENTED
from engine.runtime.admission import Admission, Entered, JudgeLater
from engine.runtime.conversions import Conversions
from engine.runtime.customer_records import RecordKeeper, by_customer
from engine.runtime.first_copy import FirstCopies
from engine.runtime.scheduled_runs import RunRefused, ScheduledRuns, is_a_due_run
from engine.runtime.starter import Starter
from engine.runtime.waking import Waker
from engine.runtime.welcomes import Welcomes
from genjin.customers.copies import RecordCopy, WantedCopy
from genjin.durations import HOUR, SECOND
from genjin.errors import ActionError, Unavailable
from genjin.language.definition import Definition, Flow
from genjin.machine.copying import has_a_welcome
from genjin.routing import Entrant, Refusal, copy_to_screen, endless_chain, screen

log = structlog.get_logger()

_BATCH = 128
_MOST_FAILURES = 3
_SOONEST_AGAIN, _LATEST_AGAIN = 25, 3 * SECOND
_MOST_CALLS_TO_WECOM = 256


@dataclass(slots=True)
class _Routing:
    """One event's way through one round."""

    stored: StoredEvent
    live: LiveFlows
    put_off: bool = True
    """Until every flow that it triggers has judged it."""
    copy: RecordCopy | Exception | None = None
    """What `trigger.when` reads of the records, or why that could not be read."""
    welcomes: list[Awaitable[None]] = field(default_factory=list)
    with_goals: list[tuple[Record, Flow]] = field(default_factory=list)
    """The entries that it made in flows that have a goal."""


class Router(Service):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._inbox = services.get(Inbox)
        self._catalog = services.get(Catalog)
        self._verdicts = services.get(Verdicts)
        self._dead_letters = services.get(DeadLetters)
        self._admission = services.get(Admission)
        self._starter = services.get(Starter)
        self._waker = services.get(Waker)
        self._welcomes = services.get(Welcomes)
        self._records = services.get(RecordKeeper)
        self._conversions = services.get(Conversions)
        self._runs = services.get(ScheduledRuns)
        self._notices = services.get(WorkNotices)
        # Nothing that waits for WeCom or Temporal is awaited by a round, so that neither can delay the next welcome.
        self._side_work = Tasks()
        self._calls_to_wecom = asyncio.Semaphore(_MOST_CALLS_TO_WECOM)

    async def route_waiting(self, lane: Lane) -> None:
        """One round of a lane's loop."""
        taken = await self._inbox.take(lane, _BATCH)
        if not taken:
            await self._notices.wait(f"events.{lane}")
            return
        workspaces = list({stored.workspace for stored in taken})
        live = dict(zip(workspaces, await asyncio.gather(*map(self._catalog.of, workspaces)), strict=True))
        batch = [_Routing(stored, live[stored.workspace]) for stored in taken if await self._is_routable(stored)]
        heard = [each.stored for each in batch if each.stored.event.type in each.live.listened]
        waking = self._side_work.spawn(self._waker.wake_listeners(heard))
        try:
            await self._admit_all(batch)
        finally:
            self._side_work.spawn(self._finish(batch, waking))

    async def finish(self) -> None:
        await self._side_work.finish(5 * SECOND)
        await self._services.get(FirstCopies).finish()

    async def _is_routable(self, stored: StoredEvent) -> bool:
        if not stored.redriven and (problem := endless_chain(stored.event)):
            await self._give_up(stored, problem)
            return False
        if is_a_due_run(stored.event):
            self._side_work.spawn(self._run_schedule(stored))
            return False
        if transfers.is_undecided(stored.event):
            await self._calls_to_wecom.acquire()
            self._side_work.spawn(self._decide_transfer(stored))
            return False
        return True

    async def _finish(self, batch: Sequence[_Routing], waking: Awaitable[None]) -> None:
        """If this fails, or the worker dies before it is done, the events fall due again when their leases run out."""
        try:
            withdrawing = self._records.withdraw_unsent(each.stored for each in batch)
            await asyncio.gather(waking, withdrawing, *(welcome for each in batch for welcome in each.welcomes))
            # After those, so that a flow which this event triggers has the first use of its code.
            consents = [each for each in batch if each.stored.event.type == CONSENTED and each.stored.private]
            await asyncio.gather(*map(self._send_postponed_welcome, consents))
            added = [each.stored.event for each in batch if each.stored.event.type == "friend.added"]
            await self._services.get(MassSendTasks).stir_where_absent([*filter(None, map(customer_of, added))])
            await asyncio.gather(self._keep_records(batch), self._count_conversions(batch))
            await self._inbox.routed([each.stored.key for each in batch if not each.put_off])
        except Exception as error:
            report("route.failed", error)

    async def _keep_records(self, batch: Sequence[_Routing]) -> None:
        """Nothing waits for this, since whoever reads a record adds the customer's unrouted events to it."""
        routings = {each.stored.key: each for each in batch}

        async def keep(group: list[StoredEvent]) -> None:
            try:
                await self._records.take_events(group)
            except OUTAGE:
                raise
            except Exception as error:
                for stored in group:
                    routings[stored.key].put_off = True
                    await self._failed(stored, error)

        await asyncio.gather(*map(keep, by_customer(each.stored for each in routings.values())))

    async def _count_conversions(self, batch: Sequence[_Routing]) -> None:
        events = [each.stored for each in batch if each.stored.event.type in each.live.goal_types]
        entries = (self._conversions.take_entry(*entry) for each in batch for entry in each.with_goals)
        await asyncio.gather(self._conversions.take_events(events), *entries)

    async def _send_postponed_welcome(self, routing: _Routing) -> None:
        if not await self._welcomes.send_postponed(routing.stored):
            routing.put_off = True
            await self._inbox.route_later(routing.stored, SECOND)

    async def _admit_all(self, batch: Sequence[_Routing]) -> None:
        """Triggers that contend for an instance or a lock go in their stored order, and the others side by side."""
        last_contender: dict[str, tuple[_Routing, asyncio.Task[None]]] = {}
        tasks = []
        await self._copy_records(batch)
        for routing in batch:
            try:
                results = self._screen(routing)
            except Exception as error:
                await self._failed(routing.stored, error)
                continue
            contested = {name for r in results if isinstance(r, Entrant) for name in (r.identity, r.lock) if name}
            ahead = [last_contender[name] for name in contested if name in last_contender]
            if results:
                tasks.append(asyncio.create_task(self._admit_after(ahead, routing, results)))
                last_contender |= dict.fromkeys(contested, (routing, tasks[-1]))
            else:
                routing.put_off = False
        await asyncio.gather(*tasks)

    async def _copy_records(self, batch: Sequence[_Routing]) -> None:
        async def copy(routing: _Routing, wanted: WantedCopy) -> None:
            try:
                routing.copy = await self._services.get(CustomerValues).copy(wanted)
            except OUTAGE:
                raise
            except Exception as error:
                routing.copy = error

        copying = []
        for routing in batch:
            workspace, event = routing.stored.workspace, routing.stored.event
            if wanted := copy_to_screen(workspace, event, routing.live.triggered_by(event.type)):
                copying.append(copy(routing, wanted))
        await asyncio.gather(*copying)

    def _screen(self, routing: _Routing) -> list[Entrant | Refusal]:
        stored = routing.stored
        if not (definitions := routing.live.triggered_by(stored.event.type)):
            return []
        if isinstance(routing.copy, Exception):
            raise routing.copy
        zone = self._services.settings.workspace(stored.workspace).timezone
        return screen(stored.workspace, stored.event, definitions, zone=zone, now=now_ms(), copy=routing.copy)

    async def _admit_after(
        self, ahead: list[tuple[_Routing, asyncio.Task[None]]], routing: _Routing, results: list[Entrant | Refusal]
    ) -> None:
        try:
            for earlier, task in ahead:
                await task
                if earlier.put_off:
                    raise JudgeLater
            await self._admit(routing, results)
            routing.put_off = False
        except (JudgeLater, Unavailable, *OUTAGE):
            await self._inbox.route_later(routing.stored, _gap(routing.stored))
        except Exception as error:
            await self._failed(routing.stored, error)

    async def _admit(self, routing: _Routing, results: list[Entrant | Refusal]) -> None:
        stored, undecided_locks = routing.stored, set()
        for result in results:
            if isinstance(result, Refusal):
                await self._verdicts.record(stored.workspace, stored.event, result)
            elif result.lock is None or result.lock not in undecided_locks:
                paused = routing.live.is_paused(result.definition.flow.name)
                try:
                    entered = await self._admission.enter(stored, result, paused=paused)
                except JudgeLater:
                    # Other flows need not wait, unless they contend for the same lock.
                    undecided_locks.add(result.lock)
                else:
                    if entered:
                        await self._begin(routing, entered, result.definition)
        if undecided_locks:
            raise JudgeLater

    async def _begin(self, routing: _Routing, entered: Entered, live_definition: Definition) -> None:
        record = entered.record
        definition = live_definition if entered.is_new else await self._catalog.pinned(record)
        if definition.flow.goal and record.trigger_json:
            routing.with_goals.append((record, definition.flow))
        if record.revision:
            return
        # Only a trigger with a private part can carry a welcome code.
        if record.private and has_a_welcome(definition):
            await self._calls_to_wecom.acquire()
            routing.welcomes.append(self._side_work.spawn(self._welcome_and_start(entered, definition)))
        elif entered.is_new:
            await self._starter.offer(record, definition)

    async def _welcome_and_start(self, entered: Entered, definition: Definition) -> None:
        try:
            await self._welcomes.send_ahead(entered.record, definition)
        finally:
            self._calls_to_wecom.release()
        if entered.is_new:
            await self._starter.offer(entered.record, definition)

    async def _decide_transfer(self, stored: StoredEvent) -> None:
        try:
            try:
                transferred = await transfers.ask_wecom(self._services, stored.workspace, stored.event)
            except ActionError as error:
                # Guessing would greet a customer of many years as a new one.
                report("transfer.unknown", error, event_id=stored.event.id)
                if (age := now_ms() - stored.event.stored) < HOUR:
                    await self._inbox.route_later(stored, max(age // 4, error.retry_after_ms or 0, SECOND))
                else:
                    await self._give_up(stored, f"WeCom has not said whether it is a transfer: {error.message}")
            else:
                await self._inbox.amend(stored, stored.event.data | {"transferred": transferred})
                await self._inbox.route_later(stored, 0)
        except Exception as error:
            report("route.failed", error, event_id=stored.event.id)
        finally:
            self._calls_to_wecom.release()

    async def _run_schedule(self, stored: StoredEvent) -> None:
        try:
            try:
                await self._runs.run(stored)
            except RunRefused as refusal:
                log.error("run.refused", workspace=stored.workspace, cause=str(refusal))
                await self._give_up(stored, str(refusal))
            except OUTAGE:
                raise
            except Exception as error:
                await self._failed(stored, error)
            else:
                await self._inbox.routed([stored.key])
        except Exception as error:
            report("route.failed", error, event_id=stored.event.id)

    async def _failed(self, stored: StoredEvent, error: Exception) -> None:
        """An event that keeps failing becomes a dead letter, so that it is neither lost nor in the way."""
        report("route.failed", error, event_id=stored.event.id)
        if stored.failures + 1 < _MOST_FAILURES:
            await self._inbox.route_later(stored, _gap(stored), failed=True)
        else:
            await self._give_up(stored, f"routing raised {type(error).__name__}; see the worker's log")

    async def _give_up(self, stored: StoredEvent, reason: str) -> None:
        await self._dead_letters.add(stored.key, stored.workspace, "event", reason, type=stored.event.type)
        await self._inbox.routed([stored.key])


def _gap(stored: StoredEvent) -> int:
    return min(_SOONEST_AGAIN << min(stored.tries, 10), _LATEST_AGAIN)
