"""Runs genjin and its baselines in turn, on the same servers with the same durability, and prints Markdown tables.

Results go to standard error as they come, and the tables to standard output.
"""

import argparse
import gc
import importlib
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import uvloop

from benchmarks import alone, compared
from benchmarks.compared import Sample
from benchmarks.contenders import CONTENDERS, DBOS, GENJIN, Genjin, dbos_lacks
from benchmarks.load import WrongResult
from benchmarks.report import Report, Results, line
from cli.stack.servers import Stack

# A row that leaves a backlog is the last on its processes and servers.
TURNS = (("latency", "jobs", "flows", "mixed", "burst"), ("callbacks",))
DBOS_ROWS = ("latency", "jobs", "flows")
ALONE = ("isolation", "growth", "memory")
ROWS = (*(row for turn in TURNS for row in turn), *ALONE)
OWN_MAIN = ("crm_events", "crm", "authoring", "operations", "queries", "backtest")


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def plan(options: argparse.Namespace) -> Iterator[tuple[str, list[str]]]:
    """Each turn's contender and rows. Who goes first changes with the round."""
    names = options.contenders
    for number in range(options.rounds):
        first = number % len(names)
        for turn in TURNS:
            for name in names[first:] + names[:first]:
                if rows := [row for row in turn if row in options.only and (name != DBOS or row in DBOS_ROWS)]:
                    yield name, rows
    if GENJIN in names:
        yield from ((GENJIN, [row]) for row in ALONE if row in options.only)


async def measure(stack: Stack, folder: Path, options: argparse.Namespace, results: Results) -> list[str]:
    """Returns what failed. The other turns still run."""
    failures = []

    def record(row: str, who: str, sample: Sample) -> None:
        results.setdefault((row, who), []).append(sample)
        say(line(row, who, sample))

    for number, (name, rows) in enumerate(plan(options)):
        (logs := folder / f"{number}-{name}").mkdir()
        async with CONTENDERS[name](stack, logs) as contender:
            for row in rows:
                # A collection in this process would hold up the sink, and be counted as latency.
                gc.collect()
                gc.freeze()
                try:
                    if row in ALONE:
                        assert isinstance(contender, Genjin)
                        async for found in getattr(alone, row)(contender, options.scale, options.rounds):
                            record(*found)
                    else:
                        record(row, name, await getattr(compared, row)(contender, options.scale))
                except (WrongResult, ConnectionError) as error:
                    failures.append(f"{row} failed for {name}: {error}")
                    say("\n".join([failures[-1], *(log.read_text()[-2000:] for log in sorted(logs.glob("*.log")))]))
                    break
    return failures


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=(*ROWS, *OWN_MAIN),
        default=ROWS,
        metavar="ROW",
        help=f"default: {', '.join(ROWS)}. Only when named: {', '.join(OWN_MAIN)}",
    )
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--rounds", type=int, default=3, help="default: 3. isolation and memory run once")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every size, such as 0.1 for a quick run")
    options = parser.parse_args()
    if options.rounds < 1 or not 0 < options.scale < float("inf"):
        parser.error("--rounds and --scale are above zero")
    return options


def compare(options: argparse.Namespace) -> list[str]:
    how = f"Medians of {options.rounds} interleaved round(s)."
    if options.scale != 1:
        how += f" Every size is scaled by {options.scale:g}, and the targets are meant for the full sizes."
    if DBOS in options.contenders and (lacking := dbos_lacks()):
        say(skipped := f"DBOS is skipped, because {lacking}.")
        how += f" {skipped}"
        options.contenders = [name for name in options.contenders if name != DBOS]
    if not options.contenders or not any(plan(options)):
        raise SystemExit("None of these contenders runs any of these rows.")
    results: Results = {}
    began = time.monotonic()
    with (
        tempfile.TemporaryDirectory() as folder,
        Stack(Path(folder) / "stack", usual_ports=False, autostart=False) as stack,
    ):
        stack.rabbit.launch()
        stack.mongo.start()
        stack.rabbit.wait_until_ready()
        try:
            return uvloop.run(measure(stack, Path(folder), options, results))
        finally:
            say(f"Took {time.monotonic() - began:.0f} s.\n")
            print(Report(results).markdown(how), flush=True)


def main() -> None:
    options = parse()
    failures = compare(options) if set(options.only) & set(ROWS) else []
    for name in OWN_MAIN:
        if name in options.only:
            importlib.import_module(f"benchmarks.{name}").main()
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
