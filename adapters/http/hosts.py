"""Limits the calls that one process has open to one host, so that a host which hangs cannot stop calls to others."""

import asyncio

from adapters.clock import monotonic_ms, timeout
from genjin.durations import MINUTE, SECOND
from genjin.errors import RetryableError
from genjin.machine.outcomes import NotYet

_STALLED_AFTER = SECOND
_SOONEST_RETRY = 5 * SECOND
_LATEST_RETRY = 5 * MINUTE
_RETRY_SPACING = SECOND // 2
_MOST_RETRIES = 1000


class HostBusy(RetryableError):
    """Nothing was sent. The caller should free its worker slot, and come back after `retry_after_ms`."""

    def wait(self) -> NotYet:
        return NotYet(self.code, self.message, after_ms=self.retry_after_ms or 0, checks=_MOST_RETRIES)


class HostLimit:
    """A call waits for a free slot only while other calls to the host keep starting. Otherwise it gets `HostBusy`."""

    def __init__(self, host: str, most_calls: int) -> None:
        self._host = host
        self._slots = asyncio.Semaphore(most_calls)
        self._last_call_started = 0
        self._last_retry_at = 0

    async def __aenter__(self) -> None:
        if self._slots.locked():
            try:
                async with timeout(self._last_call_started + _STALLED_AFTER - monotonic_ms()):
                    await self._slots.acquire()
            except TimeoutError:
                raise self._busy() from None
        else:
            await self._slots.acquire()
        self._last_call_started = monotonic_ms()

    async def __aexit__(self, *error: object) -> None:
        self._slots.release()

    def _busy(self) -> HostBusy:
        # Retries are spaced out, so that a large backlog does not come back all at once.
        now = monotonic_ms()
        spaced = max(self._last_retry_at, now + _SOONEST_RETRY) + _RETRY_SPACING
        self._last_retry_at = min(spaced, now + _LATEST_RETRY)
        message = f"{self._host} has not answered the calls that are already open to it"
        return HostBusy("host_busy", message, retry_after_ms=self._last_retry_at - now)
