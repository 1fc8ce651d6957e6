"""`genjin backtest` on 10,000 and 100,000 customers: does its time grow in line, and its memory stay bounded?

The flow is examples/onboarding.yaml, and the draft rewords one message and leaves one channel out. The customers
arrive within a week, so nearly all are live at once. A third reply, and a tenth leave.
"""

import argparse
import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from adapters.clock import now_ms
from adapters.mongo.inbox import Inbox
from adapters.mongo.indexes import make_indexes
from adapters.services import Services
from adapters.settings import Settings
from cli.stack.servers import Stack
from engine.operations.versions import publish
from genjin.durations import DAY
from genjin.events import Event

FLOW = Path(__file__).parents[1] / "examples" / "onboarding.yaml"
MOST_MEGABYTES = 500
MOST_SLOWDOWN = 1.5
"""Of the time per customer, from the smallest run to the largest."""

_BATCH = 2000
_SECRET = "only for this benchmark"


@dataclass(frozen=True)
class Measured:
    customers: int
    events: int
    seconds: float
    megabytes: float
    progress_lines: int


def history(customers: int, start: int) -> Iterator[Event]:
    rng, happenings = random.Random(customers), []
    for number in range(customers):
        added = start + rng.randrange(7 * DAY)
        happenings.append((added, "friend.added", number))
        for kind, share in (("customer.replied", 1 / 3), ("friend.removed", 1 / 10)):
            if rng.random() < share:
                happenings.append((added + rng.randrange(1, 7 * DAY), kind, number))
    for at, kind, number in sorted(happenings):
        data = {"employeeId": f"advisor{number % 200}", "customerId": f"wm{number:030}"}
        state = {"state": f"channel{number % 10}"} if kind == "friend.added" else {}
        yield Event(id=f"{kind}-{number}", type=kind, time=at, data=data | state, source="wecom")


async def record(settings: Settings, customers: int) -> None:
    async with Services(settings) as services:
        await make_indexes(services)
        await publish(services, "default", {FLOW.name: FLOW.read_text(encoding="utf-8")}, by="benchmark")
        inbox, batch = services.get(Inbox), []
        for event in history(customers, now_ms() - 15 * DAY):
            batch.append(event)
            if len(batch) == _BATCH:
                await inbox.store("default", batch)
                batch = []
        await inbox.store("default", batch)
        await inbox.collection.update_many({}, [{"$set": {"stored": "$time"}}])


def measure(folder: Path, mongo_url: str, customers: int) -> Measured:
    url = urlsplit(mongo_url)._replace(path=f"/backtest{customers}").geturl()
    asyncio.run(record(Settings.model_validate({"mongo_url": url, "secret_key": _SECRET}), customers))
    draft = FLOW.read_text(encoding="utf-8").replace("感觉怎么样", "还顺手吗")
    draft = draft.replace("event.transferred != true", "event.transferred != true && event.state != 'channel0'")
    (folder / FLOW.name).write_text(draft, encoding="utf-8")
    environment = os.environ | {"GENJIN_MONGO_URL": url, "GENJIN_SECRET_KEY": _SECRET}
    with (folder / "report").open("wb") as report, (folder / "progress").open("wb") as progress:
        began = time.perf_counter()
        command = [sys.executable, "-m", "cli", "backtest", FLOW.name, "--json"]
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=report, stderr=progress) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
    printed = (folder / "progress").read_text(encoding="utf-8")
    if status:
        raise SystemExit(f"genjin backtest failed: {printed}")
    found = json.loads((folder / "report").read_bytes())
    if (found["live"]["entries"], found["changes"]["leftOut"]["customers"]) != (customers, -(-customers // 10)):
        raise SystemExit(f"the report is wrong: {found['live']}, {found['draft']}")
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 10**6
    return Measured(customers, found["events"], seconds, megabytes, len(printed.splitlines()))


def main(sizes: tuple[int, ...] = (10_000, 100_000)) -> None:
    runs = []
    with tempfile.TemporaryDirectory() as folder, Stack(Path(folder), usual_ports=False, autostart=False) as stack:
        stack.mongo.start()
        print("customers   events  seconds  ms a customer  peak MB  progress lines")
        for customers in sorted(sizes):
            runs.append(run := measure(Path(folder), stack.mongo_url, customers))
            print(
                f"{customers:9,} {run.events:8,} {run.seconds:8.1f} {run.seconds / customers * 1000:14.2f} "
                f"{run.megabytes:8.0f} {run.progress_lines:15}",
                flush=True,
            )
    slowdown = (runs[-1].seconds / runs[-1].customers) / (runs[0].seconds / runs[0].customers)
    if slowdown > MOST_SLOWDOWN or runs[-1].megabytes > MOST_MEGABYTES:
        raise SystemExit(f"over its bounds: {slowdown:.2f} times the time a customer, {runs[-1].megabytes:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("customers", type=int, nargs="*", default=[10_000, 100_000])
    main(tuple(parser.parse_args().customers))
