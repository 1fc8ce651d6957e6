"""Group commit: calls that arrive while one round trip is under way share the next."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from adapters.services import Service

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

_LARGEST_BATCH = 500


class Tick(Service):
    """When the process is crowded, round trips wait for a common tick, so that each carries more.

    The wait is small beside the queueing that there is then anyway. When it is quiet, there is none.
    """

    seconds = 0.0

    async def wait(self) -> None:
        if self.seconds:
            await asyncio.sleep(self.seconds - time.monotonic() % self.seconds)


class Batcher(Generic[ItemT, ResultT]):
    """Each call is served by a round trip that began after the call was made."""

    def __init__(
        self, serve: Callable[[list[ItemT]], Awaitable[Sequence[ResultT | Exception]]], tick: Tick | None = None
    ) -> None:
        self._serve = serve
        self._tick = tick
        self._waiting: list[tuple[ItemT, asyncio.Future[ResultT]]] = []
        self._serving: asyncio.Task[None] | None = None

    def submit(self, item: ItemT) -> asyncio.Future[ResultT]:
        answer: asyncio.Future[ResultT] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, answer))
        if self._serving is None:
            self._serving = asyncio.create_task(self._drain())
        return answer

    async def idle(self) -> None:
        if self._serving:
            await asyncio.shield(self._serving)

    async def _drain(self) -> None:
        try:
            while self._waiting:
                if self._tick:
                    await self._tick.wait()
                batch, self._waiting = self._waiting[:_LARGEST_BATCH], self._waiting[_LARGEST_BATCH:]
                try:
                    results = await self._serve([item for item, _ in batch])
                except Exception as error:
                    results = [error] * len(batch)
                for (_, answer), result in zip(batch, results, strict=True):
                    if not answer.done():
                        answer.set_exception(result) if isinstance(result, Exception) else answer.set_result(result)
        finally:
            self._serving = None
