"""Processor time, by process."""

import asyncio
import sys
import time
from collections.abc import Mapping
from contextlib import suppress

import psutil

HARNESS = "load + sink"
PROCESSES = ("worker", "bridge/front", "Temporal", "MongoDB", "RabbitMQ", "PostgreSQL", HARNESS)

_QUIET_CORES = 0.25
_QUIET_FOR_S = 0.3
_LONGEST_SETTLING_S = 10


def _seconds_of(name: str, pid: int) -> float:
    """A child that has ended is in its parent's count. Listing children is slow, and only two servers have any."""
    root, seconds = psutil.Process(pid), 0.0
    children = root.children(recursive=True) if name in ("RabbitMQ", "PostgreSQL") else []
    for process in (root, *children):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds


class Meter:
    """Counts from when it is made."""

    def __init__(self, pids: Mapping[str, int]) -> None:
        self._pids = pids
        self._before = self._seconds()

    def _seconds(self) -> dict[str, float]:
        return {name: _seconds_of(name, pid) for name, pid in self._pids.items()} | {HARNESS: time.process_time()}

    def ms_each(self, events: int) -> dict[str, float]:
        return {name: (now - self._before[name]) * 1000 / max(events, 1) for name, now in self._seconds().items()}


def own_ms(by_process: Mapping[str, float]) -> float:
    """The total without this process, which stands for the world outside."""
    return sum(ms for name, ms in by_process.items() if name != HARNESS)


async def settle(pids: Mapping[str, int]) -> None:
    """Wait for the work that servers put off, such as Temporal's search index, to keep it out of the next timing."""
    for _ in range(round(_LONGEST_SETTLING_S / _QUIET_FOR_S)):
        meter = Meter(pids)
        await asyncio.sleep(_QUIET_FOR_S)
        if own_ms(meter.ms_each(1)) < _QUIET_CORES * _QUIET_FOR_S * 1000:
            return
    print(f"The processes were still busy after {_LONGEST_SETTLING_S} s with no load.", file=sys.stderr)
