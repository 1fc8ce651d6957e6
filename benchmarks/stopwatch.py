"""Times commands and routes as their users meet them, at several sizes, and prints one table."""

import asyncio
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import httpx

from benchmarks.load import require
from benchmarks.memory import run_command
from benchmarks.programs import PRESENT
from benchmarks.report import table
from tests.support.system import GENJIN

_STILL_COUNTING = 'data-refresh="1"'
_RELOAD_AFTER_S, _PATIENCE_S = 0.2, 300


class Stopwatch:
    """A command is a real process, its start included. Each must succeed, and print what is `expected`."""

    def __init__(self) -> None:
        self.size = ""
        self.ms: defaultdict[str, dict[tuple[str, str], float]] = defaultdict(dict)
        self.megabytes: defaultdict[str, dict[str, float]] = defaultdict(dict)
        """Each command's peak, by size."""
        PRESENT.compile()

    def offline(self, folder: Path, line: str, *, expected: str = "", times: int = 3) -> None:
        taken = []
        for _ in range(times):
            began = time.perf_counter()
            done = subprocess.run([*GENJIN, *line.split()], cwd=folder, capture_output=True, text=True, check=False)
            taken.append(time.perf_counter() - began)
            require(not done.returncode and expected in done.stdout, f"genjin {line}: {done.stdout}{done.stderr}")
        self._note(line, "command", taken)

    async def command(self, system: Any, label: str, line: str | None = None, *, expected: str = "") -> None:
        done = await run_command([*GENJIN, *(line or label).split()], system.folder, system.env)
        succeeded = not done.status and expected in done.printed
        require(succeeded, f"genjin {line or label}: {done.printed[:500]}{done.errors}")
        self._note(label, "command", [done.seconds])
        self.megabytes[label][self.size] = done.megabytes

    async def route(
        self, system: Any, label: str, line: str, *, expected: str = "", times: int = 1, **sent: Any
    ) -> None:
        """`line` is such as `GET /v1/flows`. The time is the median of `times` requests."""
        (method, path), headers, taken = line.split(), system.headers(), []
        for _ in range(times):
            answer = await system.http.request(method, system.bridge_url + path, headers=headers, timeout=600, **sent)
            require(answer.is_success and expected in answer.text, f"{line}: {answer.text[:500]}")
            taken.append(answer.elapsed.total_seconds())
        self._note(label, "route", taken)

    async def page(self, browser: httpx.AsyncClient, path: str) -> None:
        """The first visit, and how long it is until the page no longer says that it is counting."""
        began, answers = time.perf_counter(), list[httpx.Response]()
        while not answers or _STILL_COUNTING in answers[-1].text:
            await asyncio.sleep(_RELOAD_AFTER_S if answers else 0)
            answers.append(answer := await browser.get(f"/w/default{path}"))
            require(answer.status_code == 200, f"the page {path} was answered with {answer.status_code}")
            require(time.perf_counter() - began < _PATIENCE_S, f"the page {path} is still counting")
        self._note(path, "page", [answers[0].elapsed.total_seconds()])
        self._note(path, "counted", [time.perf_counter() - began])

    def _note(self, label: str, way: str, seconds: list[float]) -> None:
        self.ms[label][way, self.size] = 1000 * statistics.median(seconds)
        print(f"{label} ({way}, {self.size}): {self.ms[label][way, self.size]:,.0f} ms", file=sys.stderr, flush=True)

    def print(self, title: str = "ms", ways: tuple[str, ...] = ("command", "route")) -> None:
        seen = dict.fromkeys(column for row in self.ms.values() for column in row)
        columns = [column for way in ways for column in seen if column[0] == way]
        rows = [[label, *(f"{row[c]:,.0f}" if c in row else "" for c in columns)] for label, row in self.ms.items()]
        print(*table([title, *map(", ".join, columns)], [cells for cells in rows if any(cells[1:])]), sep="\n")
