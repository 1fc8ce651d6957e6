"""Each host's share of the process: its idle connections, and how many calls it may hold."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpcore

from genjin.errors import RetryableError
from genjin.machine.outcomes import NotYet

_LONGEST_WAIT_S = 1.0
_SOONEST_RETURN_S = 5.0
_LATEST_RETURN_S = 300.0
_RETURN_SPACING_S = 0.5
_MOST_RETURNS = 1000


class HostBusy(RetryableError):
    """Nothing was sent. The caller should free its worker slot, and come back after `retry_after_ms`."""

    def wait(self) -> NotYet:
        return NotYet(self.code, self.message, after_ms=self.retry_after_ms or 0, checks=_MOST_RETURNS)


class Host:
    """httpcore's pool rescans every connection on every request; a stack for each origin needs no scan."""

    def __init__(self, name: str, most_calls: int) -> None:
        self._name = name
        self._idle: list[httpcore.AsyncHTTPConnection] = []
        self._turns = asyncio.Semaphore(most_calls)
        self._last_turn_given = 0.0
        self._last_return = 0.0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Calls queue only while the host keeps moving, so a hanging one cannot fill the worker with waiters."""
        if self._turns.locked():
            try:
                async with asyncio.timeout(self._last_turn_given + _LONGEST_WAIT_S - time.monotonic()):
                    await self._turns.acquire()
            except TimeoutError:
                raise self._busy() from None
        else:
            await self._turns.acquire()
        self._last_turn_given = time.monotonic()
        try:
            yield
        finally:
            self._turns.release()

    def _busy(self) -> HostBusy:
        # Spaced out, so that a large backlog does not come back all at once.
        now = time.monotonic()
        spaced = max(self._last_return, now + _SOONEST_RETURN_S) + _RETURN_SPACING_S
        self._last_return = min(spaced, now + _LATEST_RETURN_S)
        return HostBusy(
            "host_busy",
            f"{self._name} has not answered the calls that are already open to it",
            retry_after_ms=round(1000 * (self._last_return - now)),
        )

    async def reuse(self) -> httpcore.AsyncHTTPConnection | None:
        while self._idle:
            connection = self._idle.pop()
            if not connection.has_expired():
                return connection
            await connection.aclose()
        return None

    def keep(self, connection: httpcore.AsyncHTTPConnection) -> None:
        self._idle.append(connection)

    @property
    def has_idle(self) -> bool:
        return bool(self._idle)

    async def close_expired(self) -> None:
        while self._idle and self._idle[0].has_expired():
            await self._idle.pop(0).aclose()

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()
