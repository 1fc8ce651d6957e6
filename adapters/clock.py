"""The time, and waiting for it to pass. Every time and duration in genjin is a number of milliseconds.

Order, leases and ages must mean the same in every process, so all of them follow one clock: MongoDB's.
"""

import asyncio
import time

from genjin.durations import SECOND


def monotonic_ms() -> int:
    """For measuring how long something took in this process."""
    return time.monotonic_ns() // 1_000_000


def _host_ms() -> int:
    return time.time_ns() // 1_000_000


_offset = _host_ms() - monotonic_ms()


def now_ms() -> int:
    """MongoDB's time. Until this process has heard from MongoDB, it is this host's."""
    return monotonic_ms() + _offset


def follow(server_time: int, *, asked_at: int, answered_at: int) -> None:
    """The server read its clock between those two readings of `monotonic_ms`. Move no more than that requires."""
    global _offset
    _offset = min(max(_offset, server_time - answered_at - 1), server_time - asked_at + 1)


def skew_ms() -> int:
    """How far this host's clock is ahead of MongoDB's."""
    return _host_ms() - now_ms()


async def sleep(duration: float) -> None:
    await asyncio.sleep(duration / SECOND)


def timeout(duration: float) -> asyncio.Timeout:
    return asyncio.timeout(duration / SECOND)
