"""Group commit: calls that arrive while one round trip is under way share the next."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from adapters.clock import monotonic_ms, sleep
from adapters.services import Service, Services

_LARGEST_BATCH = 500
_CROWDED = 24
_TICK = 30


class Tick(Service):
    """When the process is crowded, round trips wait for a common tick, so that each carries more.

    The wait is small beside the queueing that there is then anyway. When the process is quiet, there is none.
    A longer tick saves processor time, but leaves the processor idle between ticks.
    """

    def __init__(self, services: Services) -> None:
        self.crowd = 0
        """How many pieces of work are under way. Whoever begins one counts it here."""
        self._round_trips: dict[object, int] = {}

    async def wait(self) -> None:
        if self.crowd >= _CROWDED:
            await sleep(_TICK - monotonic_ms() % _TICK)

    @contextmanager
    def crowded_by(self, pieces: int) -> Iterator[None]:
        self.crowd += pieces
        try:
            yield
        finally:
            self.crowd -= pieces

    @contextmanager
    def round_trip(self, batcher: object) -> Iterator[None]:
        self._round_trips[batcher] = monotonic_ms()
        try:
            yield
        finally:
            del self._round_trips[batcher]

    def longest_round_trip(self) -> int:
        """For how long the oldest one that is under way has had no answer."""
        return monotonic_ms() - min(self._round_trips.values(), default=monotonic_ms())


class Batcher[ItemT, ResultT]:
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
                    with self._tick.round_trip(self) if self._tick else nullcontext():
                        results = await self._serve([item for item, _ in batch])
                except Exception as error:
                    results = [error] * len(batch)
                for (_, answer), result in zip(batch, results, strict=True):
                    if not answer.done():
                        answer.set_exception(result) if isinstance(result, Exception) else answer.set_result(result)
        finally:
            self._serving = None
