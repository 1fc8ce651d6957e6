"""The fault suite. It starts its own servers on loopback, and exits 1 if a promise was broken."""

import argparse
import asyncio
import logging
import shutil
import sys
import tempfile
import time
import traceback
import warnings
from dataclasses import asdict
from pathlib import Path

import stamina
import uvloop

from cli.stack.servers import Stack
from tests.chaos.judge import Verdict
from tests.chaos.scenarios import SCENARIOS, Sizes, play

_MOST_SHOWN = 8


def report(name, verdict, failures, seconds):
    counts = ", ".join(f"{len(cases)} {kind}" for kind, cases in verdict.violations.items())
    print(f"{'FAILED' if failures else 'ok':6} {name} ({seconds:.0f} s): {counts}")
    print(
        f"       {verdict.events} events, {verdict.faults} faults, {verdict.messages} messages, {verdict.calls} calls;"
        f" {verdict.unknown} unknown, {verdict.in_flight} in flight at a void, {verdict.late_welcomes} late welcomes"
    )
    for line in (*verdict.figures, *failures[:_MOST_SHOWN]):
        print(f"       {line}")
    sys.stdout.flush()


async def play_all(names, stack, folder, options, *, at_once):
    """The names of those that failed. They start in turn, since many starts at once would starve the others."""
    sizes = Sizes(**{name: getattr(options, name) for name in asdict(Sizes())})
    room, failed = asyncio.Semaphore(at_once), []

    async def one(name, started):
        (folder / name).mkdir()
        began = time.monotonic()
        try:
            verdict, failures = await play(SCENARIOS[name], stack, folder / name, sizes, options.seed, started=started)
        except Exception:
            verdict, failures = Verdict(), [traceback.format_exc()]
        started()
        room.release()
        report(name, verdict, failures, time.monotonic() - began)
        failed.extend([name] if failures else [])

    async with asyncio.TaskGroup() as playing:
        for name in names:
            await room.acquire()
            playing.create_task(one(name, (started := asyncio.Event()).set))
            await started.wait()
    return failed


def main():
    usual = [name for name, scenario in SCENARIOS.items() if not scenario.by_name_only]
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=usual, metavar="NAME", help="%(choices)s")
    parser.add_argument("--skip", nargs="+", choices=SCENARIOS, default=(), metavar="NAME")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--at-once", type=int, default=5, help="how many scenarios may share the servers")
    for name, size in asdict(Sizes()).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, default=size, help="default: %(default)s")
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="genjin-chaos-"))
    # The suite's own producer would report every try that it makes while RabbitMQ is down.
    logging.getLogger("aiormq").setLevel(logging.CRITICAL)
    stamina.instrumentation.set_on_retry_hooks([])
    warnings.filterwarnings("ignore", "coroutine 'Connection.close' was never awaited")
    print(f"Seed {options.seed}. Logs are in {folder}, and are kept if a scenario fails.", flush=True)
    chosen = [name for name in SCENARIOS if name in options.only and name not in options.skip]
    began, failed = time.monotonic(), []
    # Those that kill the servers get new ones, which have little to recover and so come back quickly.
    for group, alone, at_once in (("shared", False, options.at_once), ("alone", True, 1)):
        if names := [name for name in chosen if SCENARIOS[name].alone == alone]:
            with Stack(folder / group, usual_ports=False) as stack:
                failed += uvloop.run(play_all(names, stack, folder, options, at_once=at_once))
    print(f"{len(chosen) - len(failed)} of {len(chosen)} scenarios passed, in {time.monotonic() - began:.0f} s.")
    if failed:
        sys.exit(f"Failed: {' '.join(failed)}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
