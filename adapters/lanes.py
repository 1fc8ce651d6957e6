"""Lanes keep a backlog of jobs, or a bulk enrolment, from delaying a welcome whose code lives 20 seconds.

Each lane has its own task queue and worker slots. Those do not share out the processor or Temporal's own
capacity, so work is also paced here: a backlog waits in MongoDB, and the other lanes slow down while live
events are coming.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, get_args

from adapters.batching import Tick
from adapters.mongo.connection import Document
from adapters.pace import Pace
from adapters.services import Service, Services

Lane = Literal["live", "bulk", "jobs"]
LANES: tuple[Lane, ...] = get_args(Lane)

_WIDTH = 64
_OTHER_WIDTH = 32
_WIDTH_WHEN_YIELDING = 3
_NARROWEST = 2
_OTHER_STARTS = 4
_CROWDED = 24
_TICK_S = 0.03
_YIELD_FOR_S = 1.0
_FLOOD_LASTS_S = 0.5
_RIGHT_OF_WAY_S = 0.025


@dataclass(slots=True)
class _Stay:
    row: Document
    expiry: asyncio.TimerHandle | None = None


class Lanes(Service):
    def __init__(self, services: Services) -> None:
        self._prefix = services.settings.task_queue
        self._tick = services.get(Tick)
        self._inside: dict[Lane, dict[str, _Stay]] = {lane: {} for lane in LANES}
        self._room = {lane: asyncio.Event() for lane in LANES}
        self._widest = _WIDTH
        self._live_starts, self._other_starts = asyncio.Semaphore(_WIDTH), asyncio.Semaphore(_OTHER_STARTS)
        self._last_live = -_YIELD_FOR_S
        self._flooded_until = 0.0
        self._pace = Pace()
        self._welcoming = 0

    def task_queue(self, lane: Lane) -> str:
        return f"{self._prefix}-{lane}"

    def yields(self, lane: Lane) -> bool:
        return lane != "live" and self._live_is_coming()

    def _live_is_coming(self) -> bool:
        return time.monotonic() - self._last_live < _YIELD_FOR_S or self.is_flooded()

    def is_flooded(self) -> bool:
        """Whether live events come faster than their workflows can be started."""
        return time.monotonic() < self._flooded_until or len(self._inside["live"]) >= self._widest

    def is_busy(self) -> bool:
        """Whether a live start would queue behind others, here or in Temporal."""
        return self.is_flooded() or bool(self._inside["bulk"] or self._inside["jobs"])

    def width(self, lane: Lane) -> int:
        if lane == "live":
            return self._widest
        if self._live_is_coming():
            return min(self._widest, _WIDTH_WHEN_YIELDING)
        # What these lanes have begun is ahead of the first welcome after a lull, so they share a smaller width.
        return min(self._widest, _OTHER_WIDTH // 2 if self._inside["bulk"] and self._inside["jobs"] else _OTHER_WIDTH)

    def batch(self, lane: Lane) -> int:
        """How many events to route at a time. A welcome need not wait for a slow Temporal, so live narrows less."""
        return 2 * max(self.width(lane), _WIDTH // 4 if lane == "live" else 0)

    def starting(self, lane: Lane) -> asyncio.Semaphore:
        """Temporal serves starts in order, so few of the other lanes' may be ahead of a welcome's."""
        return self._live_starts if lane == "live" else self._other_starts

    def saw_live(self, events: int) -> None:
        self._last_live = time.monotonic()
        if events >= self._widest:
            self._flooded_until = self._last_live + _FLOOD_LASTS_S
        self._set_tick()

    async def give_way(self, turns: int = 1) -> None:
        """Spaces out work that can wait, while live events are coming. A turn is about one activity's cost."""
        if self._live_is_coming():
            await asyncio.sleep(self._pace.wait_for(turns))
            # Only once, so that no stream of live events can stop the other lanes.
            await asyncio.sleep(max(0, self._last_live + _RIGHT_OF_WAY_S - time.monotonic()))

    def temporal_answered(self, in_time: bool) -> None:
        """Offering a slow Temporal more starts than it can take would make all of them time out."""
        self._widest = min(_WIDTH, self._widest + 1) if in_time else max(_NARROWEST, self._widest // 2)

    async def enter(self, row: Document) -> None:
        """Wait until this process has room to run one more instance to its first rest."""
        lane: Lane = row["queue"]
        while len(self._inside[lane]) >= self.width(lane):
            self._room[lane].clear()
            await self._room[lane].wait()
        self.leave(row["_id"])
        self._inside[lane][row["_id"]] = _Stay(row)
        self._set_tick()

    def leave(self, ref: str) -> None:
        for lane, inside in self._inside.items():
            if stay := inside.pop(ref, None):
                if stay.expiry:
                    stay.expiry.cancel()
                self._room[lane].set()
                self._set_tick()

    def leave_within(self, ref: str, seconds: float) -> None:
        if stay := self._stay(ref):
            stay.expiry = asyncio.get_running_loop().call_later(seconds, self.leave, ref)

    @contextmanager
    def welcoming(self) -> Iterator[None]:
        """A welcome that goes ahead of its workflow has no place in a lane, and still crowds the process."""
        self._welcoming += 1
        try:
            self._set_tick()
            yield
        finally:
            self._welcoming -= 1
            self._set_tick()

    def row(self, ref: str) -> Document | None:
        """The row as it was started here, good for the fields that never change."""
        return stay.row if (stay := self._stay(ref)) else None

    def _stay(self, ref: str) -> _Stay | None:
        return next((inside[ref] for inside in self._inside.values() if ref in inside), None)

    def _set_tick(self) -> None:
        crowd = self._welcoming + sum(len(inside) for lane, inside in self._inside.items() if not self.yields(lane))
        self._tick.seconds = _TICK_S if crowd >= _CROWDED else 0
