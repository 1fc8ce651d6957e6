"""`genjin backtest`, as a command, on a week of recorded events.

The flow is an onboarding, and the draft rewords one message and leaves one channel out. The customers arrive within a
week, so nearly all are live at once. A third reply, and a tenth leave.
"""

import itertools
import json
import os
import random
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from adapters.clock import now_ms
from adapters.mongo.connection import Mongo
from adapters.mongo.inbox import Inbox
from adapters.services import Services
from adapters.settings import Settings
from benchmarks.compared import Sample
from benchmarks.load import require
from benchmarks.memory import run_command
from benchmarks.programs import Program
from cli.stack.servers import Stack
from genjin.durations import DAY
from genjin.events import Event

CUSTOMERS = 10_000

_FLOW = Path(__file__).parent / "flows" / "onboarding.yaml"
_BATCH = 2000
_SECRET = "only for this benchmark"


def _history(customers: int, start: int) -> Iterator[Event]:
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


async def _record(inbox: Inbox, customers: int) -> None:
    events = _history(customers, now_ms() - 15 * DAY)
    while batch := list(itertools.islice(events, _BATCH)):
        await inbox.store("default", batch)
    await inbox.collection.update_many({}, [{"$set": {"stored": "$time"}}])


async def backtest(program: Program, stack: Stack, folder: Path, customers: int) -> Sample:
    url = urlsplit(stack.mongo_url)._replace(path=f"/backtest-{program.name}").geturl()
    env = os.environ | {"GENJIN_MONGO_URL": url, "GENJIN_SECRET_KEY": _SECRET}
    published = await run_command([*program.command, "publish", str(_FLOW)], folder, env)
    require(not published.status, f"genjin publish failed: {published.errors}")
    draft = _FLOW.read_text(encoding="utf-8").replace("感觉怎么样", "还顺手吗")
    draft = draft.replace("event.transferred != true", "event.transferred != true && event.state != 'channel0'")
    (folder / _FLOW.name).write_text(draft, encoding="utf-8")
    async with Services(Settings.model_validate({"mongo_url": url, "secret_key": _SECRET})) as services:
        await _record(services.get(Inbox), customers)
        done = await run_command([*program.command, "backtest", _FLOW.name, "--json"], folder, env)
        await services.get(Mongo).database.command("dropDatabase")
    require(not done.status, f"genjin backtest failed: {done.errors}")
    found = json.loads(done.printed)
    counts = found["live"]["entries"], found["changes"]["leftOut"]["customers"]
    require(counts == (customers, -(-customers // 10)), f"the report is wrong: {found['live']}, {found['draft']}")
    return Sample(events=customers, value=done.seconds, note=f"{done.megabytes:.0f} MB at its peak")
