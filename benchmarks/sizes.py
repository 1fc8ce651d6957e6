"""The commands, routes and pages that read many customers or instances, at 12,000 and at 120,000 customers.

The customers are imported from the WeCom sandbox, 300 for each employee. Each has an instance, which is a copy of what
a real run left behind, and two made-up messages. The worker is stopped, so that nothing else runs.
"""

import asyncio
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx

from adapters.clock import now_ms
from adapters.mongo.connection import Mongo
from adapters.mongo.console_sessions import Person
from adapters.mongo.messages import Messages
from adapters.rights import Right
from benchmarks.compared import scaled
from benchmarks.report import hardware, table
from benchmarks.stopwatch import Stopwatch
from cli.sandbox.app import Sandbox
from cli.stack.ports import LOOPBACK
from cli.stack.servers import Stack
from console.links import sign_in_link
from genjin.durations import DAY, MINUTE
from genjin.identity import effect_key, entry_ref
from genjin.machine.messages import Message
from tests.insight.filling import copy_customers, seed
from tests.support.serving import serve
from tests.support.system import running
from tests.support.targets import target
from tests.support.waiting import eventually

SIZES = (12_000, 120_000)
MOST_SLOWDOWN = 2
"""How much slower a lookup may be in the largest store than in the smallest."""

_NOISE_MS = 20
_REQUESTS = 3
_EACH_EMPLOYEE_HAS = 300
_MESSAGES_EACH = 2
_SEEDS = [seed(number) for number in range(10)]
_FLOW = """
trigger: {on: lead.created, instanceKey: [employeeId, customerId], reenter: afterEnd}
context: {replied: false}
listen: [{on: lead.replied, set: {replied: true}}]
void: [{on: deal.won}]
goal: {on: deal.won, within: 7d}
steps:
  - {id: variant, split: [{share: 50%, next: short}, {share: 50%, next: long}]}
  - {id: short, action: requestUrl, with: {connection: hook, url: /short}, next: answer}
  - {id: long, action: requestUrl, with: {connection: hook, url: /long}}
  - {id: answer, waitFor: [{on: lead.replied}], timeout: 3d}
  - {id: thanks, when: ctx.replied, action: requestUrl, with: {connection: hook, url: /thanks}}
"""
_WEEKLY = """
trigger: {schedule: {at: "10:00"}, audience: "'会员' in customer.tags", maxAudience: 1000000, reenter: afterEnd}
batch: true
void: [{on: friend.removed}]
steps: [{id: offer, action: sendText, with: {text: 本周会员价已更新}}]
"""
_ONE = f"default:nurture:li:{_SEEDS[0]}"
_PHONE = 13800000000
"""The first customer's. The others' count up from it."""
# Each command with the route that does the same.
_LOOKUPS = {
    f"why {_SEEDS[0]}": f"customers/{_SEEDS[0]}",
    f"why {_PHONE}": f"customers/{_PHONE}",
    "why talkative": "customers/talkative",
    f"show {_ONE}": f"instances/{_ONE}",
    "list --flow nurture": "instances?flow=nurture",
    "messages": "messages",
    "messages --status unsent": "messages?status=unsent",
    "messages --employee advisor0": "messages?employee=advisor0",
    "customers list": "customers",
    "customers list --tag 会员": "customers?tag=会员",
    "customers list --employee advisor0": "customers?employee=advisor0",
    f"customers show {_PHONE}": f"customers/{_PHONE}/record",
}
_MORE_ROUTES = (
    *(f"instances?{query}" for query in ("status=completed", "version=2", "step=short", "customer=talkative")),
    *(f"instances?{query}" for query in ("since=2099-01-01", "unknown=true", "jobs=true")),
    *("messages?flow=nurture", f"messages?customer={_SEEDS[0]}", "dead-letters", "audit"),
)
_COUNTS = {
    "customers list --name 没有这个人": "customers?name=没有这个人",
    "diff nurture 1 2": "flows/nurture/diff?from=1&to=2",
    "flows": "flows",
    "stats nurture": "flows/nurture/stats",
    "stats --by employee": "stats/employees",
}
_PAGES = (
    *("/", "/flows", "/flows/nurture", "/flows/nurture/versions", "/flows/nurture/goal", "/flows/nurture/upgrade"),
    *("/instances?flow=nurture", f"/instance?id={_ONE}", "/messages", "/messages?flow=nurture"),
    *("/customers", "/customers?tag=会员", "/customers?q=没有这个人", f"/customer?id={_SEEDS[0]}"),
    *("/employees", "/employee?employee=advisor0", "/jobs", "/dead-letters", "/audit", "/editor/nurture"),
)
_WORK_ON_ALL = ("sync", "customers import", "audience", "customers export", "upgrade", "recover")


async def _import(system: Any, sandbox: Sandbox, watch: Stopwatch, customers: list[str]) -> None:
    """Every other employee's customers have the tag that the audience asks for."""
    tag, members = sandbox.add_tag("会员"), 0
    for number, start in enumerate(range(0, len(customers), _EACH_EMPLOYEE_HAS)):
        own, tags = customers[start : start + _EACH_EMPLOYEE_HAS], [] if number % 2 else [tag]
        sandbox.add_employee(f"advisor{number}")
        sandbox.add_customers(f"advisor{number}", own, tags)
        members += len(own) * len(tags)
    await watch.command(system, "sync", "sync --json", expected=f'"contacts": {len(customers)},')
    rows = "".join(f"{customer},{_PHONE + n},1990-03-{n % 28 + 1:02}\n" for n, customer in enumerate(customers))
    (system.folder / "customers.csv").write_text(f"customerId,phone,birthday\n{rows}", encoding="utf-8")
    changed = f'"changed": {len(customers)},'
    await watch.command(system, "customers import", "customers import customers.csv --json", expected=changed)
    (system.folder / "weekly.yaml").write_text(_WEEKLY, encoding="utf-8")
    await watch.command(system, "audience", "audience weekly.yaml --json", expected=f'"matched": {members},')
    await watch.command(system, "customers export", expected=customers[-1])


async def _seed(system: Any) -> None:
    """Of ten customers, seven answer, two buy, and one is still waited for."""

    async def send(kind: str, customers: list[str]) -> None:
        data = [{"employeeId": "li", "customerId": customer, "name": "张三", "state": "expo"} for customer in customers]
        await system.send_all([{"type": kind, "data": fields} for fields in data])

    await system.publish({"nurture.yaml": _FLOW})
    await send("lead.created", _SEEDS)
    for customer in _SEEDS:
        await system.until(f"default:nurture:li:{customer}", step="answer")
    await send("lead.created", _SEEDS[8:])
    await send("lead.replied", _SEEDS[:7])
    await send("deal.won", _SEEDS[7:9])
    for customer in _SEEDS[:9]:
        await system.ended(f"default:nurture:li:{customer}")
    await system.publish({"nurture.yaml": _FLOW.replace("/thanks", "/thank-you")})
    await system.stop(*system.workers)


async def _add_messages(system: Any, customers: list[str]) -> None:
    """They fall due on two mornings, all of a morning's at one instant, and one in ten is never sent."""
    original, today = await system.record(_ONE), now_ms() // DAY * DAY

    def message(number: int, day: int) -> Message:
        due_at, is_sent = today - day * DAY, (number + day) % 10 != 0
        return Message(
            key=effect_key(entry_ref(customers[number]), "nurture", "thanks", day),
            step="thanks",
            customer_id=customers[number],
            employee_id=f"advisor{number // _EACH_EMPLOYEE_HAS}",
            text="您好，上次聊到的方案，您考虑得怎么样了？",
            due_at=due_at,
            status="delivered" if is_sent else "unsent",
            reason="sent" if is_sent else "timeout",
            sent_at=due_at + number % 240 * MINUTE if is_sent else None,
        )

    for start in range(0, len(customers), 2000):
        numbers = range(len(customers))[start : start + 2000]
        messages = [message(number, day) for number in numbers for day in range(_MESSAGES_EACH)]
        await system.services.get(Messages).put(original, 1, messages)


async def _time_reading(system: Any, watch: Stopwatch) -> None:
    for line, path in (_LOOKUPS | _COUNTS).items():
        await watch.route(system, line, f"GET /v1/{path}", times=_REQUESTS)
        await watch.command(system, line)
    for path in _MORE_ROUTES:
        await watch.route(system, path, f"GET /v1/{path}", times=_REQUESTS)
    # Once, since the gauges are kept for some seconds.
    await watch.route(system, "/metrics", "GET /metrics")


async def _time_pages(system: Any, watch: Stopwatch) -> None:
    port = system.stack.ports.take()
    url, console = f"http://{LOOPBACK}:{port}", system.process("console", "console", "--port", str(port))
    person = Person(name="benchmark", only_workspace="default", rights=(Right.MANAGE_AUTOMATION,))
    console.start()
    try:
        async with httpx.AsyncClient(base_url=url, timeout=600, trust_env=False) as browser:

            async def answers() -> bool:
                with suppress(httpx.TransportError):
                    return (await browser.get("/sign-in")).is_success
                return False

            await eventually(answers, timeout=90)
            await browser.get(await sign_in_link(system.services, url, person, lifetime_ms=MINUTE))
            for path in _PAGES:
                await watch.page(browser, path)
    finally:
        console.kill()


async def _time_changing(system: Any, watch: Stopwatch) -> None:
    await watch.route(
        system, "a customer's attributes", f"PUT /v1/customers/{_SEEDS[1]}", json={"attributes": {"a": 1}}
    )
    await watch.command(system, "customers erase", f"customers erase {_SEEDS[0]} --yes", expected="Erased")
    await watch.command(system, "upgrade", "upgrade nurture --yes", expected="Moved")
    # The copies have no workflows, as after Temporal has lost its data.
    await watch.command(system, "recover", "recover --yes --json", expected='"relaunched"')


async def _measure(stack: Stack, folder: Path, watch: Stopwatch, size: int) -> None:
    watch.size, sandbox = f"{size:,}", Sandbox()
    customers = [*_SEEDS, "talkative", *(f"wm{number:030}" for number in range(size - len(_SEEDS) - 1))]
    async with target() as hook, serve(sandbox) as url:
        workspace = {
            "wecom": sandbox.settings(url),
            "aliases": ["phone"],
            "connections": {"hook": {"base_url": hook.url}},
        }
        async with running(stack, folder, settings={"workspaces": {"default": workspace}}) as system:
            await _seed(system)
            await _import(system, sandbox, watch, customers)
            await _add_messages(system, customers)
            # One customer has a tenth of the instances.
            copies = size // len(_SEEDS) - 1
            await copy_customers(system.services, _SEEDS, copies // 10, as_customer="talkative")
            await copy_customers(system.services, _SEEDS, copies - copies // 10)
            await _time_reading(system, watch)
            await _time_pages(system, watch)
            await _time_changing(system, watch)
            await system.services.get(Mongo).database.command("dropDatabase")
    await sandbox.close()


def _print(watch: Stopwatch, sizes: list[str]) -> None:
    print(f"{hardware()}\n")
    rows = []
    for name in _WORK_ON_ALL:
        seconds = {size: ms / 1000 for (_, size), ms in watch.ms.pop(name, {}).items()}
        columns = [(seconds, ".1f"), (watch.megabytes[name], ".0f")]
        rows.append(
            [f"`{name}`", *(f"{by[size]:{shape}}" if size in by else "" for by, shape in columns for size in sizes)]
        )
    header = ["Work on every customer", *(f"{unit}, {size}" for unit in ("Seconds", "Peak MB") for size in sizes)]
    print(*table(header, rows), sep="\n")
    watch.print()
    watch.print("The console, ms", ("page", "counted"))


def main(scale: float = 1) -> None:
    watch, sizes = Stopwatch(), [max(scaled(size, scale), 10 * len(_SEEDS)) for size in SIZES]
    with tempfile.TemporaryDirectory() as made, Stack(Path(made) / "stack", usual_ports=False) as stack:
        try:
            for size in sizes:
                asyncio.run(_measure(stack, Path(tempfile.mkdtemp(dir=made)), watch, size))
        finally:
            _print(watch, [f"{size:,}" for size in sizes])
    small, large = (("route", f"{size:,}") for size in sizes)
    lookups = (*_LOOKUPS, *_MORE_ROUTES)
    if slow := [n for n in lookups if watch.ms[n][large] > MOST_SLOWDOWN * watch.ms[n][small] + _NOISE_MS]:
        raise SystemExit(f"these slow down as customers pile up: {', '.join(slow)}")
