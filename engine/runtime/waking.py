"""Tells workflows to read their inbox. An instance that is not woken yet is still stopped by its gate."""

import asyncio
from collections.abc import Sequence

from adapters.background import report
from adapters.checkpoints import checkpoint
from adapters.clock import monotonic_ms, now_ms
from adapters.lanes import Lane
from adapters.mongo import transitions
from adapters.mongo.inbox import StoredEvent, customer_of
from adapters.mongo.instances import Instances, Sleeper
from adapters.mongo.notices import WorkNotices
from adapters.services import Service, Services
from adapters.temporal import Temporal
from engine.runtime.lanes import Lanes

_FAN_OUT_FROM = 100
_MOST_SIGNALS = 64


class Waker(Service):
    def __init__(self, services: Services) -> None:
        self._instances = services.get(Instances)
        self._temporal = services.get(Temporal)
        self._lanes = services.get(Lanes)
        self._notices = services.get(WorkNotices)
        self._signals_under_way = 0

    async def wake_listeners(self, events: Sequence[StoredEvent]) -> None:
        """On its return, each instance that the events reach is woken, or its record says that it is to be."""
        if not (match_keys := list({match_key for stored in events for match_key in stored.match_keys})):
            return
        checkpoint("waking", customer_of(events[0].event))
        limit = _FAN_OUT_FROM + len(events)
        listeners = await self._instances.listening(match_keys, limit=limit)
        if len(listeners) < limit:
            sleepers = [Sleeper(each.ref, each.id, _types_heard(each, events)) for each in listeners]
            await self._wake_now(sleepers, events[0].queue or "live")
        elif len(events) == 1:
            await self._instances.wake_listeners(match_keys, events[0].event.type)
            self._notices.announce("wakes.bulk")
        else:
            await self.wake_listeners(events[: len(events) // 2])
            await self.wake_listeners(events[len(events) // 2 :])

    async def wake_requested(self, lane: Lane) -> None:
        """One round of the loop that wakes those whose records ask for it, no faster than they can be run."""
        sleepers, lease = await self._instances.take_wakes(lane, await self._lanes.wait_for_places(lane))
        if not sleepers:
            await self._notices.wait(f"wakes.{lane}")
            return
        for sleeper in sleepers:
            self._lanes.enter(lane, sleeper.ref)
        began = monotonic_ms()
        results = await self._signal(sleepers)
        for sleeper in sleepers:
            self._lanes.expect_activity(sleeper.ref, temporal_took=monotonic_ms() - began)
        checkpoint("woken", "anyone")
        not_running = [sleeper.ref for sleeper, result in zip(sleepers, results, strict=True) if result is False]
        await self._instances.apply_to_each(not_running, transitions.check_now(now_ms()))
        done = [sleeper.ref for sleeper, result in zip(sleepers, results, strict=True) if result is not None]
        await self._instances.woken(done, lease)

    async def _wake_now(self, sleepers: Sequence[Sleeper], lane: Lane) -> None:
        """Those that Temporal does not take at once are left to `wake_requested`, so that signals cannot pile up."""
        if lane == "live" and self._signals_under_way + len(sleepers) <= _MOST_SIGNALS:
            # One whose workflow has not started is no loss: every run begins by reading the inbox.
            results = await self._signal(sleepers)
            sleepers = [sleeper for sleeper, result in zip(sleepers, results, strict=True) if result is None]
        for why in {sleeper.why for sleeper in sleepers}:
            refs = [sleeper.ref for sleeper in sleepers if sleeper.why == why]
            await self._instances.apply_to_each(refs, transitions.request_wake(why, now_ms(), lane=lane))
            self._notices.announce(f"wakes.{lane}")

    async def _signal(self, sleepers: Sequence[Sleeper]) -> list[bool | None]:
        """For each: whether it has a running workflow, or None if Temporal did not answer."""
        signals = (self._temporal.wake(sleeper.id, sleeper.why) for sleeper in sleepers)
        self._signals_under_way += len(sleepers)
        try:
            results = await asyncio.gather(*signals, return_exceptions=True)
        finally:
            self._signals_under_way -= len(sleepers)
        if errors := [result for result in results if isinstance(result, BaseException)]:
            report("wake.failed", errors[0], instances=len(errors))
        return [None if isinstance(result, BaseException) else result for result in results]


def _types_heard(listener: Sleeper, events: Sequence[StoredEvent]) -> str:
    listens = set(listener.listens)
    return ", ".join(sorted({stored.event.type for stored in events if not listens.isdisjoint(stored.match_keys)}))
