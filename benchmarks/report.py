"""The figures as Markdown, held against their targets."""

import importlib.metadata
import math
import os
import platform
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from benchmarks.alone import LARGE, SMALL
from benchmarks.campaign import TAPPED_AFTER_S
from benchmarks.compared import ADDS, Sample
from benchmarks.cpu import HARNESS, PROCESSES, own_ms
from benchmarks.crowded import WAKING
from benchmarks.floor import STEPS
from benchmarks.peers import DBOS, N8N, TEXTBOOK
from benchmarks.programs import GENJIN, RELEASED, RELEASED_COMMIT

Results = dict[tuple[str, str], list[Sample]]
"""By row, and by contender or condition."""
Figure = Callable[[Sequence[Sample]], float]

UNITS = {
    "jobs": "jobs a second",
    "mixed": "jobs a second",
    "flows": "runs a second",
    "floor": "workflows a second",
    "burst": "welcomed within 20 s",
    "callbacks": "callbacks a second",
    "growth": "runs a second",
    "beside": "runs a second",
    "voids": "voids a second",
    "memory": "MB",
    "campaign": "CPU ms a message",
    **dict.fromkeys(("cancel", "backtest", "day"), "s"),
}
_PEERS = {TEXTBOOK: "textbook", DBOS: "DBOS", N8N: "n8n"}
_SERVERS = [name for name in PROCESSES if name != HARNESS]


def median(samples: Sequence[Sample]) -> float:
    return statistics.median(sample.value for sample in samples)


def percentile(share: float, samples: Sequence[Sample]) -> float:
    """The nearest rank, over every round's events."""
    ordered = sorted(wait for sample in samples for wait in sample.latencies_ms)
    return ordered[math.ceil(share * len(ordered)) - 1]


P50, SLOWEST = partial(percentile, 0.5), partial(percentile, 1)


def total_cpu(samples: Sequence[Sample]) -> float:
    return statistics.median(own_ms(sample.cpu_ms) for sample in samples)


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


def _judged(target: str, met: bool | None) -> str:
    return target if met is None else f"{target}: {'met' if met else '**missed**'}"


def _at_least(least: float, value: float | None, target: str = "") -> str:
    return _judged(target or f"{least:g}x", None if value is None else value >= least)


def _under(seconds: int, ms: float | None) -> str:
    return _judged(f"Under {seconds} s", None if ms is None else ms < seconds * 1000)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        yield from (f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))
        yield ""


def _measured(rows: Iterable[list[str]]) -> list[list[str]]:
    """A row with no figure in its second or third cell was not run."""
    return [cells for cells in rows if any(cells[1:3])]


def line(row: str, who: str, sample: Sample) -> str:
    """One result, as it comes."""
    figures = [f"{_number(sample.value)} {UNITS[row]}"] if row in UNITS else []
    if sample.latencies_ms:
        figures.append(f"median {_number(P50([sample]))} ms, slowest {_number(SLOWEST([sample]))} ms")
    cpu = ", ".join(f"{name} {_number(sample.cpu_ms[name])}" for name in PROCESSES if name in sample.cpu_ms)
    result = f"{row:9} {who:8} {', '.join(figures) or 'done'} ({sample.events:,} events)"
    return "; ".join(filter(None, (result, cpu and f"CPU ms each: {cpu}", sample.note)))


@dataclass(frozen=True)
class Report:
    results: Results

    def markdown(self, how: str) -> str:
        released = ("Work", "Now", RELEASED_COMMIT, "Gain", "Must reach", "Aim")
        baselines = ("Work", "genjin", *_PEERS.values(), *(f"genjin ÷ {title}" for title in _PEERS.values()))
        notes = [f"- `{row}`, {who}: {all[-1].note}." for (row, who), all in self.results.items() if all[-1].note]
        lines = [
            f"{hardware()} {how}",
            "",
            *table(released, _measured(self._against_released())),
            *table(baselines, _measured(self._against_baselines())),
            *table(("Workflows that do no work", "A second", "÷ the textbook's jobs"), _measured(self._floor())),
            *self._day(),
            *table(("MongoDB commands for one event", "Now", RELEASED_COMMIT), list(self._reads())),
            *table(("genjin alone", "Small", "Ten times as large"), _measured(self._alone())),
            *table(("CPU ms an event", "Total", *_SERVERS), list(self._cpu())),
            *notes,
        ]
        return "\n".join(lines)

    def _of(self, row: str, who: str, figure: Figure = median) -> float | None:
        return figure(self.results[row, who]) if (row, who) in self.results else None

    def _events(self, row: str) -> str:
        return next((f"{samples[0].events:,}" for (name, _), samples in self.results.items() if name == row), "")

    def _both(self, title: str, row: str, figure: Figure = median) -> tuple[list[str], float | None]:
        """The gain is how many times as fast, or as cheap, it is now."""
        now, then = self._of(row, GENJIN, figure), self._of(row, RELEASED, figure)
        is_rate = figure is median and UNITS[row].endswith("a second")
        gain = _ratio(now, then) if is_rate else _ratio(then, now)
        return [title, _number(now), _number(then), _times(gain)], gain

    def _share(self, who: str) -> float | None:
        """Each round's rate beside the adds is held against the same processes' rate alone."""
        pairs = zip(self.results.get(("mixed", who), ()), self.results.get(("jobs", who), ()), strict=False)
        shares = [mixed.value / alone.value for mixed, alone in pairs]
        return statistics.median(shares) if shares else None

    def _against_released(self) -> Iterator[list[str]]:
        share, before = self._share(GENJIN), self._share(RELEASED)
        yield [
            f"Jobs a second while {ADDS} customers a second are added, as a share of the rate alone",
            *("" if each is None else f"{each:.0%}" for each in (share, before)),
            _times(_ratio(share, before)),
            *(_at_least(least, share, f"{least:.0%}") for least in (0.8, 0.95)),
        ]
        for title, row, seconds in (
            ("The slowest welcome meanwhile, ms", "mixed", 1),
            ("The slowest welcome behind a backlog, ms", "backlog", 1),
            (f"A new customer's slowest second step while {WAKING:,} instances wake at once, ms", "wake", 2),
        ):
            yield [*self._both(title, row, SLOWEST)[0], _under(seconds, self._of(row, GENJIN, SLOWEST)), ""]
        for title, row, least, aim in (
            (f"CPU ms of all processes for one campaign message, tapped after {TAPPED_AFTER_S} s", "campaign", 3, 6),
            ("Three-call flows a second", "flows", 1.3, 2),
            (f"`backtest` of {self._events('backtest')} customers, s", "backtest", 3, 10),
            (f"`cancel` of {self._events('cancel')} by filter, until the gate refuses them all, s", "cancel", 5, None),
        ):
            cells, gain = self._both(title, row)
            yield [*cells, _at_least(least, gain), _at_least(aim, gain) if aim else ""]
        lead = _ratio(self._of("jobs", GENJIN), self._of("jobs", TEXTBOOK))
        cells, _ = self._both("CRM jobs a second", "jobs")
        yield [*cells, *(_at_least(times, lead, f"{times:g}x the textbook") for times in (2.5, 4))]

    def _against_baselines(self) -> Iterator[list[str]]:
        for title, row, figure in (
            ("CRM jobs a second: queue, one HTTP call, result message", "jobs", median),
            ("Three-call flows a second", "flows", median),
            ("Event to first call at 10 events a second, median ms", "latency", P50),
            ("The same, slowest ms", "latency", SLOWEST),
            (f"Customers welcomed within 20 s, of {self._events('burst')} added at once", "burst", median),
            ("Callbacks answered a second, each journaled first", "callbacks", median),
        ):
            ours, *theirs = (self._of(row, who, figure) for who in (GENJIN, *_PEERS))
            yield [title, *map(_number, (ours, *theirs)), *(_times(_ratio(ours, each)) for each in theirs)]

    def _floor(self) -> Iterator[list[str]]:
        for name in STEPS:
            rate = self._of("floor", name)
            yield [f"With {name}", _number(rate), _times(_ratio(rate, self._of("jobs", TEXTBOOK)))]

    def _day(self) -> Iterator[str]:
        for sample in self.results.get(("day", GENJIN), ()):
            rows = [[name, _number(value)] for name, value in sample.figures.items()]
            yield from table(("A whole day", f"{sample.events:,} customers"), rows)

    def _reads(self) -> Iterator[list[str]]:
        sides = [next(iter(self.results.get(("reads", who), ())), None) for who in (GENJIN, RELEASED)]
        for name in sorted({name for side in sides if side for name in side.figures}):
            yield [name, *(_number(side.figures.get(name, 0)) if side else "" for side in sides)]

    def _alone(self) -> Iterator[list[str]]:
        for title, row, figure in (
            ("Worker MB, by the number of sleeping instances", "memory", median),
            ("CPU ms a flow run, beside as many sleeping instances", "beside", total_cpu),
            ("CPU ms to void one of them", "voids", total_cpu),
            ("CPU ms a flow run, by the number of ended instances, events and flows", "growth", total_cpu),
        ):
            yield [title, *(_number(self._of(row, size, figure)) for size in (SMALL, LARGE))]

    def _cpu(self) -> Iterator[list[str]]:
        for (row, who), samples in sorted(self.results.items(), key=lambda item: item[0][0]):
            if row != "latency" and (metered := [sample for sample in samples if sample.cpu_ms]):
                each = {name: statistics.median(s.cpu_ms[name] for s in metered) for name in metered[0].cpu_ms}
                yield [f"`{row}`, {who}", _number(total_cpu(metered)), *(_number(each.get(name)) for name in _SERVERS)]


def hardware() -> str:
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
