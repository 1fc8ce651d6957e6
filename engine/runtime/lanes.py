"""Limits how many instances of each lane this worker has started and not yet seen come to rest.

A backlog then waits in MongoDB, not in the worker or in Temporal, where it would be ahead of a new customer.
"""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from adapters.batching import Tick
from adapters.clock import monotonic_ms
from adapters.lanes import LANES, Lane
from adapters.services import Service, Services
from genjin.durations import SECOND

# More places make fuller round trips to MongoDB, but all that is under way slows a welcome.
_PLACES: dict[Lane, int] = {"live": 96, "bulk": 48, "jobs": 96}
_FEWEST_PLACES = 4
# An instance that shows no sign of life for this long has gone to sleep, or runs on another worker.
_QUIET_FOR = 500
# With more welcomes a second than a worker can run workflows, the workflows wait: a welcome code lives 20 seconds.
_WELCOMES_IN_A_FLOOD = 40


class Lanes(Service):
    def __init__(self, services: Services) -> None:
        self._tick = services.get(Tick)
        self._lane_of: dict[str, Lane] = {}
        self._taken = dict.fromkeys(LANES, 0)
        self._expiries: dict[str, asyncio.TimerHandle] = {}
        self._freed = {lane: asyncio.Event() for lane in LANES}
        self._most_places = max(_PLACES.values())
        self._welcome_times: deque[int] = deque(maxlen=_WELCOMES_IN_A_FLOOD)

    def has_spare_place(self, lane: Lane) -> bool:
        """For an instance that has not queued. The last places are kept for those that have."""
        return self._free_places(lane) > self._places(lane) // 4

    async def wait_for_places(self, lane: Lane) -> int:
        """Waits for several at a time, so that one query fetches several records."""
        while self._free_places(lane) < self._places(lane) // 4:
            self._freed[lane].clear()
            await self._freed[lane].wait()
        return self._free_places(lane)

    def enter(self, lane: Lane, ref: str) -> None:
        self.leave(ref)
        self._lane_of[ref] = lane
        self._taken[lane] += 1
        self._tick.crowd += 1

    def leave(self, ref: str) -> None:
        self._stay(ref)
        if lane := self._lane_of.pop(ref, None):
            self._taken[lane] -= 1
            self._tick.crowd -= 1
            self._freed[lane].set()

    def leave_within(self, ref: str, duration: int) -> None:
        """Unless it has a time to leave already."""
        if ref in self._lane_of and ref not in self._expiries:
            self._expiries[ref] = asyncio.get_running_loop().call_later(duration / SECOND, self.leave, ref)

    def expect_activity(self, ref: str, *, temporal_took: int) -> None:
        """After a start or a wake. Its task may go to another worker, and then nothing here would free its place.

        A slow Temporal is slow to hand out the task too. Freeing the place early would only add to its queue.
        """
        self.leave_within(ref, _QUIET_FOR + 4 * temporal_took)

    @contextmanager
    def in_activity(self, ref: str, *, keeps_place: bool) -> Iterator[None]:
        """An instance that a timer woke has no place in a lane, but it adds to the crowd all the same."""
        if keeps_place:
            self._stay(ref)
        try:
            with self._tick.crowded_by(int(ref not in self._lane_of)):
                yield
        finally:
            self.leave_within(ref, _QUIET_FOR)

    def saw_welcome(self) -> None:
        self._welcome_times.append(monotonic_ms())

    def temporal_answered(self, *, in_time: bool) -> None:
        """Offering a slow Temporal more starts than it can take would make all of them time out."""
        changed = self._most_places + 1 if in_time else self._most_places // 2
        self._most_places = min(max(changed, _FEWEST_PLACES), max(_PLACES.values()))

    def _stay(self, ref: str) -> None:
        if expiry := self._expiries.pop(ref, None):
            expiry.cancel()

    def _places(self, lane: Lane) -> int:
        times = self._welcome_times
        is_flood = len(times) == _WELCOMES_IN_A_FLOOD and monotonic_ms() - times[0] < SECOND
        # Work that has no place in a lane, such as checking a large batch, is not to be slowed by more of the backlog.
        gives_way = lane == "bulk" and self._tick.crowd > sum(_PLACES.values())
        return _FEWEST_PLACES if is_flood or gives_way else min(_PLACES[lane], self._most_places)

    def _free_places(self, lane: Lane) -> int:
        return self._places(lane) - self._taken[lane]
