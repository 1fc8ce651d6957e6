"""Peak memory of running processes, and the time and memory of one command."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


def megabytes(pid: int) -> float:
    """Resident memory, with that of the process's children."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in (root, *root.children()):
            total += process.memory_info().rss
    return total / 10**6


@contextmanager
def peaks(pids: Mapping[str, int], *, every: float) -> Iterator[dict[str, float]]:
    """The most megabytes seen so far, by process."""
    most: dict[str, float] = defaultdict(float)

    async def look() -> None:
        while True:
            for name, pid in pids.items():
                most[name] = max(most[name], megabytes(pid))
            await asyncio.sleep(every)

    looking = asyncio.create_task(look())
    try:
        yield most
    finally:
        looking.cancel()


@dataclass(frozen=True)
class Finished:
    status: int
    printed: str
    errors: str
    seconds: float
    megabytes: float


async def run_command(command: Sequence[str], folder: Path, env: Mapping[str, str] | None = None) -> Finished:
    pipe, began = asyncio.subprocess.PIPE, time.perf_counter()
    child = await asyncio.create_subprocess_exec(*command, cwd=folder, env=env, stdin=pipe, stdout=pipe, stderr=pipe)
    with peaks({"command": child.pid}, every=0.2) as most:
        printed, errors = await child.communicate(b"")
    return Finished(await child.wait(), printed.decode(), errors.decode(), time.perf_counter() - began, most["command"])
