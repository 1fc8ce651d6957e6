"""Runs genjin, its released commit and its baselines in turn, with the same durability, and prints Markdown tables.

Results go to standard error as they come, and the tables to standard output.
"""

import argparse
import asyncio
import gc
import importlib
import sys
import tempfile
import time
import traceback
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import uvloop

from benchmarks import alone, backtest, campaign, compared, crowded, day, floor, reads
from benchmarks.company import running_company
from benchmarks.compared import Sample, scaled
from benchmarks.contenders import Contender, running_genjin
from benchmarks.peers import BASELINES, TEXTBOOK, what_is_lacking
from benchmarks.programs import GENJIN, PRESENT, RELEASED, RELEASED_COMMIT, Program, install_released, released_in
from benchmarks.report import Report, Results, line
from cli.stack.servers import Stack

CONTENDERS = (GENJIN, RELEASED, *BASELINES)
CROWDED = ("wake", "cancel", "backlog")
WHO_RUNS = {
    **dict.fromkeys(("latency", "jobs", "flows"), CONTENDERS),
    **dict.fromkeys(("mixed", "wake", "cancel", "backlog", "backtest", "campaign", "reads"), (GENJIN, RELEASED)),
    **dict.fromkeys(("burst", "callbacks"), (GENJIN, RELEASED, TEXTBOOK)),
    **dict.fromkeys(("floor", "day", "growth", "memory"), (GENJIN,)),
}
USUAL_ROWS = ("latency", "jobs", "flows", "mixed", "floor", *CROWDED, "backtest", "campaign", "day")
OWN_MAIN = ("sizes", "crm_events", "crm", "authoring", "operations")

# The rows of a turn share their processes and servers. One that leaves a backlog is the last of its turn.
EACH_ROUND = (("latency", "jobs", "flows", "mixed", "burst"), ("callbacks",))
ALONE = ("growth", "memory")
MODULE_OF = dict.fromkeys(CROWDED, crowded) | {"reads": reads}


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def ends_of_logs(folder: Path) -> str:
    return "\n".join(log.read_text()[-2000:] for log in sorted(folder.glob("*.log")))


@contextmanager
def servers(folder: Path) -> Iterator[Stack]:
    """Each turn starts a Temporal of its own."""
    with Stack(folder, usual_ports=False, autostart=False) as stack:
        stack.rabbit.launch()
        stack.mongo.start()
        stack.rabbit.wait_until_ready()
        yield stack


@dataclass
class Run:
    options: argparse.Namespace
    programs: dict[str, Program]
    stack: Stack
    folder: Path
    results: Results = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    began: float = field(default_factory=time.monotonic)

    async def measure(self) -> None:
        options, names = self.options, self.options.contenders
        for number in range(options.rounds):
            # Who goes first changes with the round.
            first = number % len(names)
            for rows in EACH_ROUND:
                for name in names[first:] + names[:first]:
                    await self._turn(name, rows)
            for name, steps in floor.STEPS.items() if self._who_runs("floor") else ():
                async with self._trying("floor", name):
                    self._record("floor", name, await floor.floor(self.stack, steps, options.scale))
        for rows in (CROWDED, ("reads",), *((row,) for row in ALONE)):
            for name in names:
                await self._turn(name, rows)
        for name in self._who_runs("backtest"):
            async with self._trying("backtest", name) as folder:
                customers = scaled(backtest.CUSTOMERS, options.scale)
                self._record(
                    "backtest", name, await backtest.backtest(self.programs[name], self.stack, folder, customers)
                )
        await self._campaigns()
        for name in self._who_runs("day"):
            async with self._trying("day", name) as folder, running_company(PRESENT, self.stack, folder) as company:
                self._record("day", name, await day.day(company, scaled(options.customers, options.scale), say))

    def _who_runs(self, row: str) -> list[str]:
        return [name for name in self.options.contenders if row in self.options.only and name in WHO_RUNS[row]]

    def _record(self, row: str, who: str, sample: Sample) -> None:
        self.results.setdefault((row, who), []).append(sample)
        say(f"{time.monotonic() - self.began:4.0f} s  {line(row, who, sample)}")

    @asynccontextmanager
    async def _trying(self, what: str, name: str) -> AsyncIterator[Path]:
        """Gives a folder for logs. A failure is noted, and the other turns still run."""
        folder = Path(tempfile.mkdtemp(prefix=name, dir=self.folder))
        try:
            yield folder
        except Exception as error:
            self.failures.append(f"{what} failed for {name}: {type(error).__name__}: {error}")
            say(f"{ends_of_logs(folder)}\n{traceback.format_exc(limit=-4)}{self.failures[-1]}")

    def _started(self, name: str, folder: Path) -> AbstractAsyncContextManager[Contender]:
        if name in BASELINES:
            return BASELINES[name](self.stack, folder)
        return running_genjin(self.programs[name], self.stack, folder)

    async def _turn(self, name: str, rows: tuple[str, ...]) -> None:
        options = self.options
        if not (chosen := [row for row in rows if name in self._who_runs(row)]):
            return
        async with self._trying(", ".join(chosen), name) as folder, self._started(name, folder) as contender:
            for row in chosen:
                # A collection in this process would hold up the sink, and be counted as latency.
                gc.collect()
                gc.freeze()
                if row in ALONE:
                    async for found in getattr(alone, row)(contender, options.scale, options.rounds):
                        self._record(*found)
                else:
                    measure = getattr(MODULE_OF.get(row, compared), row)
                    self._record(row, name, await measure(contender, options.scale))

    async def _campaigns(self) -> None:
        """Side by side, each on servers of its own, so that their CPU is told apart."""
        one_at_a_time = asyncio.Lock()

        async def one(name: str, stack: Stack) -> None:
            program = self.programs[name]
            async with self._trying("campaign", name) as folder, running_company(program, stack, folder) as company:
                self._record("campaign", name, await campaign.campaign(company, self.options.scale, one_at_a_time))

        with ExitStack() as more:
            names = self._who_runs("campaign")
            stacks = [self.stack, *(more.enter_context(servers(self.folder / f"stack-{name}")) for name in names[1:])]
            await asyncio.gather(*map(one, names, stacks, strict=False))


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    others = [row for row in (*WHO_RUNS, *OWN_MAIN) if row not in USUAL_ROWS]
    parser.add_argument(
        "--only",
        nargs="+",
        choices=(*USUAL_ROWS, *others),
        default=USUAL_ROWS,
        metavar="ROW",
        help=f"default: {', '.join(USUAL_ROWS)}. Only when named: {', '.join(others)}",
    )
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--rounds", type=int, default=2, help="of latency, jobs, flows, mixed and floor. Default: 2")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every size, such as 0.1 for a quick run")
    parser.add_argument("--customers", type=int, default=day.CUSTOMERS, help="of the row `day`. Default: %(default)s")
    parser.add_argument(
        "--released",
        type=Path,
        metavar="FOLDER",
        help=f"a checkout of {RELEASED_COMMIT} with its .venv. Default: one is installed in a temporary folder",
    )
    options = parser.parse_args()
    if min(options.rounds, options.customers) < 1 or not 0 < options.scale < float("inf"):
        parser.error("--rounds, --scale and --customers are above zero")
    if options.released and not released_in(options.released).python.exists():
        parser.error(f"{options.released} has no .venv: run `make .venv/.installed` there")
    return options


def compare(options: argparse.Namespace) -> list[str]:
    """Gives what failed."""
    how = f"Rates and the time to the first call are medians of {options.rounds} interleaved round(s)."
    if options.scale != 1:
        how += f" Every size is scaled by {options.scale:g}, and the targets are meant for the full sizes."
    needed = {name for row in options.only for name in WHO_RUNS.get(row, ())}
    options.contenders = [name for name in dict.fromkeys(options.contenders) if name in needed]
    for name in list(options.contenders):
        if lacking := what_is_lacking(name):
            say(skipped := f"`{name}` is skipped, because {lacking}.")
            how += f" {skipped}"
            options.contenders.remove(name)
    if not options.contenders:
        raise SystemExit("None of these contenders runs any of these rows.")
    began, programs = time.monotonic(), {GENJIN: PRESENT}
    with tempfile.TemporaryDirectory() as made:
        folder = Path(made)
        if RELEASED in options.contenders:
            programs[RELEASED] = released_in(options.released) if options.released else install_released(folder / "old")
        for program in programs.values():
            program.compile()
        with servers(folder / "stack") as stack:
            run = Run(options, programs, stack, folder, began=began)
            try:
                uvloop.run(run.measure())
            finally:
                say(f"Took {time.monotonic() - began:.0f} s.\n")
                print(Report(run.results).markdown(how), flush=True)
    return run.failures


def main() -> None:
    options = parse()
    failures = compare(options) if set(options.only) & set(WHO_RUNS) else []
    for name in OWN_MAIN:
        if name in options.only:
            module = importlib.import_module(f"benchmarks.{name}")
            module.main(options.scale) if name == "sizes" else module.main()
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
