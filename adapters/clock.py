"""The time, and waiting for it to pass. Every time and duration in genjin is a number of milliseconds."""

import asyncio
import time

from genjin.durations import SECOND


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def monotonic_ms() -> int:
    """For measuring how long something took in this process."""
    return time.monotonic_ns() // 1_000_000


async def sleep(duration: float) -> None:
    await asyncio.sleep(duration / SECOND)


def timeout(duration: float) -> asyncio.Timeout:
    return asyncio.timeout(duration / SECOND)
