"""Times commands and routes as their users meet them, at several sizes, and prints one table."""

import statistics
import subprocess
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchmarks.load import require
from benchmarks.programs import PRESENT
from cli.output import print_table
from tests.support.system import GENJIN


class Stopwatch:
    """A command is a real process, its start included. Each must succeed, and print what is `expected`."""

    def __init__(self) -> None:
        self.size = ""
        self.ms: defaultdict[str, dict[tuple[str, str], float]] = defaultdict(dict)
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
        began = time.perf_counter()
        code, printed, errors = await system.genjin(*(line or label).split())
        self._note(label, "command", [time.perf_counter() - began])
        require(not code and expected in printed, f"genjin {line or label}: {printed[:500]}{errors}")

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

    def _note(self, label: str, way: str, seconds: list[float]) -> None:
        self.ms[label][way, self.size] = 1000 * statistics.median(seconds)

    def print(self) -> None:
        columns = sorted(dict.fromkeys(column for row in self.ms.values() for column in row), key=lambda c: c[0])
        rows = [[label, *(round(row[c]) if c in row else None for c in columns)] for label, row in self.ms.items()]
        print_table(["ms", *(" ".join(column) for column in columns)], rows)
