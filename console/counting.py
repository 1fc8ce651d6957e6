"""Figures that take longer to count as a company grows. A page never waits long for them.

While a count is under way, the page shows the previous figures or says that it is counting, and asks again.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Any

from cachetools import TTLCache

from adapters.background import Tasks
from adapters.clock import monotonic_ms, now_ms
from adapters.services import Service, Services
from console.access import Visit
from genjin.durations import HOUR, SECOND

_PATIENCE = 300
# Open pages keep asking, and MongoDB has customers to serve. So a count rests ten times as long as it took.
_REST = 10


@dataclass(frozen=True)
class Counted[ValueT]:
    value: ValueT | None
    """None until the first count has ended."""
    at: int
    is_counting: bool


@dataclass
class _Tally:
    value: Any = None
    at: int = 0
    rests_until: int = 0
    task: asyncio.Task[Exception | None] | None = None


class Counts(Service):
    def __init__(self, services: Services) -> None:
        self._tallies: TTLCache[Hashable, _Tally] = TTLCache(maxsize=2000, ttl=HOUR / SECOND)
        self._tasks = Tasks()

    async def get[ValueT](self, key: Hashable, count: Callable[[], Awaitable[ValueT]]) -> Counted[ValueT]:
        self._tallies[key] = tally = self._tallies.get(key) or _Tally()
        if tally.task is None and monotonic_ms() >= tally.rests_until:
            tally.task = self._tasks.spawn(_count(tally, count))
        if task := tally.task:
            await asyncio.wait([task], timeout=_PATIENCE / SECOND)
            if task.done() and (error := task.result()):
                tally.task = None
                raise error
        return Counted(tally.value, tally.at, is_counting=tally.task is not None)

    async def close(self) -> None:
        await self._tasks.finish()


async def _count(tally: _Tally, count: Callable[[], Awaitable[object]]) -> Exception | None:
    """An error is returned, to be raised in the request that next asks."""
    began, at = monotonic_ms(), now_ms()
    try:
        tally.value = await count()
    except Exception as error:
        return error
    took = monotonic_ms() - began
    tally.at, tally.task = at, None
    tally.rests_until = monotonic_ms() + _REST * took if took >= _PATIENCE else 0
    return None


async def counted[ValueT](visit: Visit, *key: Hashable, count: Callable[[], Awaitable[ValueT]]) -> Counted[ValueT]:
    """`key` must hold everything on which the figures depend, other than the workspace and the time."""
    return await visit.services.get(Counts).get((visit.workspace, *key), count)
