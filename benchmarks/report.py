"""The figures as Markdown, held against their targets."""

import importlib.metadata
import math
import os
import platform
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from benchmarks.alone import IDLE, LARGE, LOADED, SMALL
from benchmarks.compared import MIXED_ADDS, Sample
from benchmarks.contenders import DBOS, GENJIN, TEXTBOOK
from benchmarks.cpu import PROCESSES

Results = dict[tuple[str, str], list[Sample]]
"""By row, and by contender or condition."""
Figure = Callable[[Sequence[Sample]], float]

UNITS = {
    "jobs": "jobs a second",
    "mixed": "jobs a second",
    "flows": "runs a second",
    "burst": "welcomed within 20 s",
    "callbacks": "callbacks a second",
    "growth": "runs a second",
    "beside": "runs a second",
    "voids": "voids a second",
    "memory": "MB",
}
MOST_MEGABYTES = 400
MOST_GROWTH = 1.2


def median(samples: Sequence[Sample]) -> float:
    return statistics.median(sample.value for sample in samples)


def percentile(share: float, samples: Sequence[Sample]) -> float:
    """The nearest rank, over every round's events."""
    ordered = sorted(wait for sample in samples for wait in sample.latencies_ms)
    return ordered[math.ceil(share * len(ordered)) - 1]


P50, P99 = partial(percentile, 0.5), partial(percentile, 0.99)


def total_cpu(samples: Sequence[Sample]) -> float:
    return statistics.median(sum(sample.cpu_ms.values()) for sample in samples)


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def _ratio(ours: float | None, theirs: float | None) -> float | None:
    if ours is None or theirs is None or not (ours or theirs):
        return None
    return ours / theirs if theirs else math.inf


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x"


def _verdict(target: str, value: float | None, holds: Callable[[float], bool]) -> str:
    return f"{target}: " + ("not judged" if value is None else "met" if holds(value) else "**missed**")


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        yield from (f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))
        yield ""


def line(row: str, who: str, sample: Sample) -> str:
    """One result, as it comes."""
    if sample.latencies_ms:
        figure = f"median {_number(P50([sample]))} ms, p99 {_number(P99([sample]))} ms"
    else:
        figure = f"{_number(sample.value)} {UNITS[row]}"
    cpu = ", ".join(f"{name} {_number(sample.cpu_ms[name])}" for name in PROCESSES if name in sample.cpu_ms)
    parts = (f"{row:9} {who:8} {figure} ({sample.events:,} events)", cpu and f"CPU ms each: {cpu}", sample.note)
    return "; ".join(filter(None, parts))


@dataclass(frozen=True)
class Report:
    results: Results

    def markdown(self, how: str) -> str:
        compared = ("Work", "genjin", "Textbook", "DBOS", "genjin ÷ textbook", "genjin ÷ DBOS", "Must reach", "Aim")
        alone = ("genjin alone", "Idle or small", "Loaded or large", "Ratio", "Must reach", "Aim")
        notes = [f"- {row}, {who}: {all[-1].note}." for (row, who), all in self.results.items() if all[-1].note]
        lines = [
            f"{_hardware()} {how}",
            "",
            *_table(compared, [cells for cells in self._compared() if any(cells[1:4])]),
            *_table(alone, [cells for cells in self._alone() if any(cells[1:3])]),
            *_table(("CPU ms an event", "", *PROCESSES, "Total"), list(self._cpu())),
            *notes,
        ]
        return "\n".join(lines)

    def _of(self, row: str, who: str, figure: Figure) -> float | None:
        return figure(self.results[row, who]) if (row, who) in self.results else None

    def _against(self, title: str, row: str, figure: Figure = median) -> tuple[list[str], float | None, float | None]:
        ours, textbook, dbos = (self._of(row, who, figure) for who in (GENJIN, TEXTBOOK, DBOS))
        ratios = _ratio(ours, textbook), _ratio(ours, dbos)
        return [title, *map(_number, (ours, textbook, dbos)), *map(_times, ratios)], *ratios

    def _compared(self) -> Iterator[list[str]]:
        def at_least(times: int, ratio: float | None) -> str:
            return _verdict(f"{times}x textbook", ratio, lambda value: value >= times)

        cells, ratio, _ = self._against("CRM jobs a second: queue, one HTTP call, result message", "jobs")
        yield [*cells, at_least(2, ratio), at_least(3, ratio)]
        cells, _, _ = self._against(f"The same, while {MIXED_ADDS} customers a second are added", "mixed")
        yield [*cells, "", ""]
        cells, ratio, to_dbos = self._against("Flow runs a second: event, three HTTP actions", "flows")
        yield [*cells, at_least(2, ratio), _verdict("ahead of DBOS", to_dbos, lambda value: value > 1)]
        added = next((samples[0].events for (row, _), samples in self.results.items() if row == "burst"), 0)
        cells, ratio, _ = self._against(f"Customers welcomed within 20 s when {added:,} are added at once", "burst")
        yield [*cells, at_least(2, ratio), _verdict("all", self._of("burst", GENJIN, median), lambda n: n == added)]
        cells, ratio, _ = self._against("Callbacks answered a second, each journaled first", "callbacks")
        yield [*cells, at_least(10, ratio), at_least(30, ratio)]
        for name, figure in (("median", P50), ("p99", P99)):
            cells, ratio, _ = self._against(f"Event to first call at 10 events a second, {name} ms", "latency", figure)
            below = _verdict("below textbook", ratio, lambda value: value < 1)
            yield [*cells, below, _verdict("half of it", ratio, lambda value: value <= 0.5)]

    def _pair(self, title: str, row: str, names: tuple[str, str], figure: Figure) -> tuple[list[str], float | None]:
        before, after = (self._of(row, name, figure) for name in names)
        ratio = _ratio(after, before)
        valid = all(sample.valid for sample in self.results.get((row, names[1]), ()))
        return [title, _number(before), _number(after), _times(ratio)], ratio if valid else None

    def _alone(self) -> Iterator[list[str]]:
        def within(times: float, ratio: float | None) -> str:
            return _verdict(f"within {times:g}x", ratio, lambda value: value <= times)

        behind = "behind queued jobs, a bulk enrolment and a hanging host"
        cells, _ = self._pair(f"Welcome median ms {behind}", "isolation", (IDLE, LOADED), P50)
        yield [*cells, "", ""]
        cells, ratio = self._pair(f"Welcome p99 ms {behind}", "isolation", (IDLE, LOADED), P99)
        yield [*cells, within(3, ratio), within(1.5, ratio)]
        cells, ratio = self._pair("Worker MB with ten times the sleeping instances", "memory", (SMALL, LARGE), median)
        under = _verdict(
            f"under {MOST_MEGABYTES} MB", self._of("memory", LARGE, median), lambda mb: mb < MOST_MEGABYTES
        )
        yield [*cells, f"{within(MOST_GROWTH, ratio)}; {under}", ""]
        for row, what in (
            ("growth", "a flow run with ten times the ended instances, events and flows"),
            ("beside", "a flow run with ten times the sleeping instances"),
            ("voids", "to void one of ten times the sleeping instances"),
        ):
            cells, ratio = self._pair(f"CPU ms {what}", row, (SMALL, LARGE), total_cpu)
            yield [*cells, within(MOST_GROWTH, ratio), ""]

    def _cpu(self) -> Iterator[list[str]]:
        for (row, who), samples in sorted(self.results.items(), key=lambda item: item[0][0]):
            if metered := [sample for sample in samples if sample.cpu_ms]:
                each = {name: statistics.median(s.cpu_ms[name] for s in metered) for name in metered[0].cpu_ms}
                yield [row, who, *(_number(each.get(name)) for name in PROCESSES), _number(total_cpu(metered))]


def _hardware() -> str:
    processor, libraries = platform.processor() or platform.machine(), []
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())[0]
    for name in ("temporalio", "dbos"):
        with suppress(importlib.metadata.PackageNotFoundError):
            libraries.append(f"{name} {importlib.metadata.version(name)}")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (
        f"{cores} cores of {processor} and {psutil.virtual_memory().total / 2**30:.0f} GiB, shared by every process; "
        f"{platform.system()}, Python {platform.python_version()}, {', '.join(libraries)}."
    )
