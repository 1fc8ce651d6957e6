"""Large batches take turns at the steps that touch every member.

A campaign's tasks are all made together, and often sent together. If all were dealt with at once, a welcome would queue
behind them.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from adapters.batching import Tick
from adapters.services import Service, Services

_MOST_IN_A_SMALL_BATCH = 50
_LARGE_BATCHES_AT_ONCE = 2


class Turns(Service):
    def __init__(self, services: Services) -> None:
        self._tick = services.get(Tick)
        self._turns = asyncio.Semaphore(_LARGE_BATCHES_AT_ONCE)

    def would_wait(self, members: int) -> bool:
        return members > _MOST_IN_A_SMALL_BATCH and self._turns.locked()

    @asynccontextmanager
    async def taken_for(self, members: int) -> AsyncIterator[None]:
        async with self._turns if members > _MOST_IN_A_SMALL_BATCH else nullcontext():
            with self._tick.crowded_by(members):
                yield
