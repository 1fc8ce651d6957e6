"""Lanes keep a backlog of jobs, or a bulk enrolment, from delaying a welcome whose code lives 20 seconds.

Each lane has its own task queue and worker slots. Those do not share out the processor or Temporal's own
capacity, so this also paces the starts: while live events are coming, the other lanes go one at a time.
"""

import asyncio
import time
from dataclasses import dataclass
from typing import Literal, get_args

from adapters.batching import Tick
from adapters.mongo.connection import Document
from adapters.services import Service, Services

Lane = Literal["live", "bulk", "jobs"]
LANES: tuple[Lane, ...] = get_args(Lane)

_WIDTH: dict[Lane, int] = {"live": 48, "bulk": 48, "jobs": 48}
_CROWDED = 24
_TICK_S = 0.025
_YIELD_FOR_S = 1.0
_LONGEST_STAY_S = 2.0


@dataclass(slots=True)
class _Stay:
    row: Document
    expiry: asyncio.TimerHandle


class Lanes(Service):
    def __init__(self, services: Services) -> None:
        self._prefix = services.settings.task_queue
        self._inside: dict[Lane, dict[str, _Stay]] = {lane: {} for lane in LANES}
        self._room = {lane: asyncio.Event() for lane in LANES}
        self._tick = services.get(Tick)
        self._last_live = -_YIELD_FOR_S

    def task_queue(self, lane: Lane) -> str:
        return f"{self._prefix}-{lane}"

    def width(self, lane: Lane) -> int:
        yielding = lane != "live" and time.monotonic() - self._last_live < _YIELD_FOR_S
        return 1 if yielding else _WIDTH[lane]

    async def enter(self, row: Document) -> None:
        """Wait until this process has room to run one more instance to its first rest."""
        lane: Lane = row["lane"]
        while len(self._inside[lane]) >= self.width(lane):
            self._room[lane].clear()
            await self._room[lane].wait()
        if lane == "live":
            self._last_live = time.monotonic()
        self.leave(row["_id"])
        expiry = asyncio.get_running_loop().call_later(_LONGEST_STAY_S, self.leave, row["_id"])
        self._inside[lane][row["_id"]] = _Stay(row, expiry)
        self._set_tick()

    def leave(self, ref: str) -> None:
        for lane, inside in self._inside.items():
            if stay := inside.pop(ref, None):
                stay.expiry.cancel()
                self._room[lane].set()
                self._set_tick()

    def _set_tick(self) -> None:
        self._tick.seconds = _TICK_S if sum(map(len, self._inside.values())) >= _CROWDED else 0

    def row(self, ref: str) -> Document | None:
        """The row as it was started here, good for the fields that never change."""
        return next((inside[ref].row for inside in self._inside.values() if ref in inside), None)
