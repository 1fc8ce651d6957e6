"""Group commit: calls that arrive while one round trip is under way share the next."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

_LARGEST_BATCH = 500


class Batcher(Generic[ItemT, ResultT]):
    """No call waits for a timer, and each is served by a round trip that began after it was made."""

    def __init__(self, serve: Callable[[list[ItemT]], Awaitable[Sequence[ResultT | Exception]]]) -> None:
        self._serve = serve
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
