"""Takes stored events, wakes the instances that they reach, and starts those that they trigger. At least once."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

from adapters.background import report
from adapters.clock import now_ms
from adapters.lanes import Lane, Lanes
from adapters.mongo.bell import Bell
from adapters.mongo.catalog import Catalog, LiveFlows
from adapters.mongo.connection import OUTAGE, Document
from adapters.mongo.dead_letters import DeadLetters
from adapters.mongo.inbox import Inbox, event_from
from adapters.mongo.instances import Instances
from adapters.mongo.verdicts import Verdicts
from adapters.services import Service, Services
from adapters.temporal import Temporal
from engine.runtime.admission import Admission, JudgeLater
from engine.runtime.starter import Starter
from genjin.errors import Unavailable
from genjin.routing import Entrant, Refusal, screen

_FAN_OUT_FROM = 100
_POISON_AFTER = 3
_SOONEST_AGAIN_MS, _LATEST_AGAIN_MS = 25, 3000


def _is_urgent(stored: Document, live: LiveFlows) -> bool:
    """Jobs do not give way to what no flow wants, or to the events of their own queue, such as a dialog hook's."""
    return stored["source"] != "queue" and (stored["type"] in live.listened or bool(live.triggered_by(stored["type"])))


class Router(Service):
    def __init__(self, services: Services) -> None:
        self._settings = services.settings
        self._inbox = services.get(Inbox)
        self._instances = services.get(Instances)
        self._catalog = services.get(Catalog)
        self._verdicts = services.get(Verdicts)
        self._dead_letters = services.get(DeadLetters)
        self._admission = services.get(Admission)
        self._starter = services.get(Starter)
        self._temporal = services.get(Temporal)
        self._lanes = services.get(Lanes)
        self._bell = services.get(Bell)

    async def route_waiting(self, lane: Lane) -> None:
        """One round of a lane's loop."""
        batch = await self._inbox.take(lane, self._lanes.batch(lane))
        if not batch:
            await self._bell.wait(f"events.{lane}")
            return
        workspaces = list({stored["workspace"] for stored in batch})
        live = dict(zip(workspaces, await asyncio.gather(*map(self._catalog.of, workspaces)), strict=True))
        if lane == "live" and (urgent := sum(_is_urgent(stored, live[stored["workspace"]]) for stored in batch)):
            self._lanes.saw_live(urgent)
        heard = [stored for stored in batch if stored["type"] in live[stored["workspace"]].listened]
        fresh = [stored for stored in batch if "wokenUpTo" not in stored]
        unwoken: set[str] = set()
        # Neither is abandoned when the other fails, or its rows would wait for their leases.
        too_wide, unjudged = await asyncio.gather(
            self._wake_listeners([stored for stored in heard if "wokenUpTo" not in stored], unwoken),
            self._start_all(fresh, live),
            return_exceptions=True,
        )
        if isinstance(too_wide, BaseException):
            raise too_wide
        if isinstance(unjudged, BaseException):
            raise unjudged
        for stored in batch:
            if stored["_id"] in unjudged:
                delay = min(_SOONEST_AGAIN_MS * 2 ** min(stored.get("tries", 0), 10), _LATEST_AGAIN_MS)
                await self._inbox.again(stored["_id"], lane, delay)
            elif stored["_id"] in too_wide:
                await self._inbox.again(stored["_id"], "bulk", 0, wokenUpTo="")
            elif "wokenUpTo" in stored and await self._wake_next_page(stored):
                too_wide.add(stored["_id"])
        # An event whose wake-up failed falls due again when its lease runs out.
        unfinished = too_wide | unjudged | unwoken
        await self._inbox.routed([stored["_id"] for stored in batch if stored["_id"] not in unfinished])

    async def _wake_listeners(self, events: Sequence[Document], unwoken: set[str]) -> set[str]:
        """Returns the events that reach so many instances that the bulk lane must page through them.

        Only those of an instance that could not be woken join `unwoken`: repeating every signal of the batch would
        add to the load of a Temporal that is already too slow.
        """
        tokens = list({token for stored in events for token in stored["tokens"]})
        limit = _FAN_OUT_FROM + len(events)
        rows = await self._instances.listening(tokens, limit=limit) if tokens else []
        if len(rows) < limit:
            missed = await self._wake(rows, ", ".join(sorted({stored["type"] for stored in events})))
            theirs = {token for row in missed for token in row["listens"]}
            unwoken.update(stored["_id"] for stored in events if not theirs.isdisjoint(stored["tokens"]))
            return set()
        if len(events) == 1:
            return {events[0]["_id"]}
        half = len(events) // 2
        return await self._wake_listeners(events[:half], unwoken) | await self._wake_listeners(events[half:], unwoken)

    async def _wake_next_page(self, stored: Document) -> bool:
        """Whether there are more. Until its turn comes, an instance's gate already sees the event."""
        size = self._lanes.width("bulk") * 4
        rows = await self._instances.listening(stored["tokens"], after=stored["wokenUpTo"], limit=size)
        if await self._wake(rows, stored["type"]):
            # The same page is tried again when the lease runs out.
            return True
        if len(rows) < size:
            return False
        # The pause lets the workers keep up, so that the backlog waits here and not in a task queue.
        pause_ms = size * (50 if self._lanes.yields("bulk") else 5)
        await self._inbox.again(stored["_id"], "bulk", pause_ms, wokenUpTo=rows[-1]["_id"])
        return True

    async def _wake(self, rows: Sequence[Document], why: str) -> list[Document]:
        """Returns the rows that could not be woken."""
        # A row whose workflow has not started is no loss: every run begins by reading the inbox.
        results = await asyncio.gather(*(self._temporal.wake(row["id"], why) for row in rows), return_exceptions=True)
        failed = [(row, result) for row, result in zip(rows, results, strict=True) if isinstance(result, BaseException)]
        if failed:
            report("wake.failed", failed[0][1], instances=len(failed))
        return [row for row, _ in failed]

    async def _start_all(self, batch: Sequence[Document], live: dict[str, LiveFlows]) -> set[str]:
        """Returns the events that must be judged again. Triggers that contend go in their stored order."""
        unjudged: set[str] = set()
        ahead: defaultdict[str, list[asyncio.Task[None]]] = defaultdict(list)
        tasks = []

        async def start(stored: Document, results: list[Entrant | Refusal], after: list[asyncio.Task[None]]) -> None:
            if after:
                await asyncio.wait(after)
            try:
                if any(task.get_name() in unjudged for task in after):
                    raise JudgeLater
                await self._start_one(stored, results, live[stored["workspace"]])
            except (JudgeLater, Unavailable, *OUTAGE):
                unjudged.add(stored["_id"])
            except Exception as error:
                if not await self._park(stored, error):
                    unjudged.add(stored["_id"])

        for stored in batch:
            try:
                results = self._screen(stored, live[stored["workspace"]])
            except Exception as error:
                unjudged |= set() if await self._park(stored, error) else {stored["_id"]}
                continue
            if results:
                contested = {name for r in results if isinstance(r, Entrant) for name in (r.instance, r.lock) if name}
                after = [task for name in contested for task in ahead[name]]
                tasks.append(asyncio.create_task(start(stored, results, after), name=stored["_id"]))
                ahead.update({name: [tasks[-1]] for name in contested})
        await asyncio.gather(*tasks)
        return unjudged

    def _screen(self, stored: Document, live: LiveFlows) -> list[Entrant | Refusal]:
        if not (definitions := live.triggered_by(stored["type"])):
            return []
        zone = self._settings.workspace(stored["workspace"]).timezone
        return screen(stored["workspace"], event_from(stored), definitions, zone=zone, now=now_ms())

    async def _start_one(self, stored: Document, results: list[Entrant | Refusal], live: LiveFlows) -> None:
        event, later = event_from(stored), set()
        for result in results:
            if isinstance(result, Refusal):
                await self._verdicts.record(stored["workspace"], event, result)
            elif result.lock is None or result.lock not in later:
                paused = live.is_paused(result.definition.flow.name)
                try:
                    if row := await self._admission.enter(stored, event, result, paused=paused):
                        await self._starter.start(row, result.definition)
                except JudgeLater:
                    # Other flows need not wait, unless they contend for the same lock.
                    later.add(result.lock)
        if later:
            raise JudgeLater

    async def _park(self, stored: Document, error: Exception) -> bool:
        """An event that keeps raising becomes a dead letter, so that it is neither lost nor in the way."""
        report("route.failed", error, event_id=stored["id"])
        if stored.get("tries", 0) + 1 < _POISON_AFTER:
            return False
        reason = f"routing raised {type(error).__name__}; the worker's log has the traceback"
        await self._dead_letters.add(stored["_id"], stored["workspace"], "event", reason, type=stored["type"])
        return True
