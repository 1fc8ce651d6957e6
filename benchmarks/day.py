"""A whole day's work at once: a scheduled campaign, while customers are added, purchases come and CRM jobs run."""

import asyncio
import json
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from benchmarks.company import EMPLOYEES, Company
from benchmarks.compared import Sample, reach, see
from benchmarks.contenders import call_step
from benchmarks.cpu import Meter, own_ms
from benchmarks.load import new_keys, require
from benchmarks.memory import megabytes, peaks
from genjin.times import from_ms

CUSTOMERS = 12_000
"""In the audience. A twentieth as many again are outside it, and a hundredth of those in it have opted out."""
ADDS, PURCHASES, JOBS = 0.5, 0.5, 2
"""Each second, for as long as the campaign lasts. A smaller company has fewer."""
TAPPED_AFTER_S = 3

_TEXT = "本周会员价已更新"
_WELCOME = "你好"
_WITHDRAWN_WITHIN_S = 2
"""A purchase this long before the employee's tap must keep the message from the customer."""
_RUN_IN_S = 8
_PROGRESS_EVERY_S = 20
_PATIENCE_S = 1200
"""A task waits for up to 15 minutes for the rest of its employee's customers."""


@dataclass
class _Traffic:
    """What goes on beside the campaign."""

    company: Company
    buyers: list[str]
    share_of_rates: float
    added: dict[str, float] = field(default_factory=dict)
    bought: dict[str, float] = field(default_factory=dict)
    jobs: list[str] = field(default_factory=list)
    stopped: bool = False

    async def run(self) -> None:
        await asyncio.gather(self._each(ADDS, self._add), self._each(PURCHASES, self._buy), self._each(JOBS, self._job))

    async def _each(self, rate: float, happen: Callable[[], Awaitable[None]]) -> None:
        while not self.stopped:
            await asyncio.gather(happen(), asyncio.sleep(1 / (rate * self.share_of_rates)))

    async def _add(self) -> None:
        (key,) = new_keys(1)
        self.added[key] = time.time()
        status = await self.company.sandbox.add_customer(random.choice(EMPLOYEES), key)
        require(status == 200, f"a callback was answered with {status}")

    async def _buy(self) -> None:
        if self.buyers:
            key, genjin = self.buyers.pop(), self.company.genjin
            await genjin.load.send(genjin.event(key, "order.paid"))
            self.bought[key] = time.time()

    async def _job(self) -> None:
        (key,), genjin = new_keys(1), self.company.genjin
        self.jobs.append(key)
        await genjin.enqueue({key: f"{genjin.sink.url}/call/{key}/job"})


async def _schedule(company: Company, most: int) -> float:
    """Gives the time of the run."""
    genjin = company.genjin
    await genjin.publish({"thanks": ("order.paid", [call_step(genjin.sink.url, "thanks")])})
    # Publishing counts the audience first, which takes about as long as this.
    run_at = round(time.time() + _RUN_IN_S + most / 5000)
    once = f"{from_ms(run_at * 1000, genjin.system.settings.workspace('default').zone):%Y-%m-%d %H:%M:%S}"
    trigger = {"schedule": {"once": once}, "audience": "'会员' in customer.tags", "maxAudience": most}
    flow = {
        "trigger": trigger | {"reenter": "afterEnd"},
        "batch": True,
        "void": [{"on": ["order.paid", "friend.removed"]}],
        "steps": [{"id": "offer", "action": "sendText", "with": {"text": _TEXT}}],
    }
    await genjin.post("/v1/flows", json={"files": {"offer.yaml": json.dumps(flow)}})
    return run_at


async def _follow(company: Company, count: int, run_at: float, say: Callable[[str], None]) -> None:
    """Until every instance has ended. The lines show whether the pace holds and the memory stays flat."""
    genjin, said_at = company.genjin, time.time()
    offers = {"workspace": "default", "kind": "flow", "flow": "offer"}

    async def moves() -> int:
        nonlocal said_at
        started = await genjin.instances.count_documents(offers | {"revision": {"$gt": 0}})
        ended = await genjin.instances.count_documents(offers | {"open": None})
        if time.time() - said_at >= _PROGRESS_EVERY_S:
            said_at, worker = time.time(), megabytes(genjin.pids["worker"])
            say(f"day after {said_at - run_at:.0f} s: {started:,} started, {ended:,} ended; worker {worker:.0f} MB")
        return int(started + ended)

    # Counting reads every record, so it is done less often when there are many.
    await reach(moves, 2 * count, "starts and ends", poll=max(1, count / 4000), patience=_PATIENCE_S)


async def _check(company: Company, traffic: _Traffic, audience: set[str], opted_out: set[str]) -> None:
    """Everyone got exactly what they should."""
    genjin, sink, bought = company.genjin, company.genjin.sink, traffic.bought
    await see(lambda: len(genjin.results), len(traffic.jobs), "result messages")
    await see(lambda: sum(key in sink.calls for key in bought), len(bought), "thanks for purchases")
    await genjin.settle()
    require(sorted(r["key"] for r in genjin.results if not r["isError"]) == traffic.jobs, "a job did not succeed once")
    require(all(len(sink.calls[key]) == 1 for key in (*traffic.jobs, *bought)), "a call was repeated")
    require(company.messages(_WELCOME) == dict.fromkeys(traffic.added, 1), "not every new customer got one welcome")
    got = company.messages(_TEXT)
    require(set(got.values()) == {1}, "a customer got the message twice")
    require(got.keys() <= audience, "a customer outside the audience got the message")
    require(not got.keys() & opted_out, f"{len(got.keys() & opted_out)} customers who had opted out got the message")
    require(not (missed := audience - opted_out - bought.keys() - got.keys()), f"{len(missed)} customers got nothing")
    for key in bought.keys() & got.keys():
        late_s = company.sandbox.received(key)[0]["at"] / 1000 - bought[key]
        require(late_s < _WITHDRAWN_WITHIN_S, f"a customer got the message {late_s:.1f} s after their purchase")


async def day(company: Company, count: int, say: Callable[[str], None]) -> Sample:
    genjin, sandbox = company.genjin, company.sandbox
    audience = list(company.add_customers(count, tags=(sandbox.add_tag("会员"),)))
    company.add_customers(count // 20)
    imported = await genjin.command("sync")
    say(f"day imported {count + count // 20:,} customers in {imported.seconds:.1f} s")
    random.Random(count).shuffle(audience)
    opted_out = audience[: count // 100]
    await genjin.load.flood(genjin.event(key, "customer.optedOut") for key in opted_out)
    run_at = await _schedule(company, count)
    # A purchase voids an instance only if it is later than the trigger.
    await asyncio.sleep(run_at + 1 - time.time())
    traffic = _Traffic(company, audience[-count // 10 :], share_of_rates=min(1, 0.1 + count / CUSTOMERS))
    calls_before, meter = company.wecom_calls, Meter(genjin.pids)
    tapping, going_on = asyncio.create_task(company.tap_tasks(TAPPED_AFTER_S)), asyncio.create_task(traffic.run())
    try:
        with peaks(genjin.pids, every=2) as most:
            await _follow(company, count, run_at, say)
        seconds, cpu = time.time() - run_at, meter.ms_each(count)
    finally:
        traffic.stopped = True
        tapping.cancel()
        await going_on
    await see(lambda: company.messages(_WELCOME).total(), len(traffic.added), "welcomes")
    tasks = sandbox.tasks()
    figures = {
        "Seconds until the last message is delivered": max(task.get("sentAt", 0) for task in tasks) / 1000 - run_at,
        "Seconds until the last instance has ended": seconds,
        "CPU ms a customer, of all processes": own_ms(cpu),
        "Messages delivered": company.messages(_TEXT).total(),
        "Tasks that employees tapped": sum(task["status"] == "sent" for task in tasks),
        "Tasks withdrawn after a purchase": sum(task["status"] == "cancelled" for task in tasks),
        "WeCom calls": company.wecom_calls - calls_before,
        "Customers added meanwhile": len(traffic.added),
        "Their slowest welcome, ms": max(
            sandbox.received(key)[0]["at"] - at * 1000 for key, at in traffic.added.items()
        ),
        "Purchases meanwhile": len(traffic.bought),
        "CRM jobs meanwhile": len(traffic.jobs),
        **{f"Peak MB: {name}": most[name] for name in ("worker", "bridge/front", "Temporal", "MongoDB")},
    }
    # So that a wrong result can be looked into.
    say("day " + "; ".join(f"{name}: {value:,.0f}" for name, value in figures.items()))
    await _check(company, traffic, set(audience), set(opted_out))
    return Sample(events=count, value=seconds, cpu_ms=cpu, figures=figures)
