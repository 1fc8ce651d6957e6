"""Every reading command and route, and `enroll`, with 10,000 and then 100,000 stored instances.

The instances are copies of what a real run left behind, and there are ten made-up messages for each. The worker is
stopped, so that enrolled rows stay in the inbox.
"""

import asyncio
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any

from adapters.clock import now_ms
from adapters.mongo.messages import Messages
from benchmarks.stopwatch import Stopwatch
from cli.stack.servers import Stack
from genjin.durations import DAY, MINUTE
from genjin.identity import effect_key, entry_ref
from genjin.machine.messages import Message
from tests.insight.filling import copy_customers, seed
from tests.support.system import running
from tests.support.targets import target

MOST_SLOWDOWN = 2
"""How much slower a lookup may be in the largest store than in the smallest. `stats`, `flows` and `diff` are linear."""

_NOISE_MS = 20
_REQUESTS = 5
_SEEDS = [seed(number) for number in range(10)]
_FLOW = """
trigger: {on: lead.created, instanceKey: [employeeId, customerId], reenter: afterEnd}
context: {replied: false}
listen: [{on: lead.replied, set: {replied: true}}]
void: [{on: deal.won}]
steps:
  - {id: variant, split: [{share: 50%, next: short}, {share: 50%, next: long}]}
  - {id: short, action: requestUrl, with: {connection: hook, url: /short}, next: answer}
  - {id: long, action: requestUrl, with: {connection: hook, url: /long}}
  - {id: answer, waitFor: [{on: lead.replied}], timeout: 3d}
  - {id: thanks, when: ctx.replied, action: requestUrl, with: {connection: hook, url: /thanks}}
"""
_ONE = f"default:nurture:li:{_SEEDS[0]}"
_LOOKUPS = {
    f"why {_SEEDS[0]}": f"customers/{_SEEDS[0]}",
    "why talkative": "customers/talkative",
    f"show {_ONE}": f"instances/{_ONE}",
    "list": "instances",
    "list --flow nurture": "instances?flow=nurture",
    "list --status completed": "instances?status=completed",
    "list --version 2": "instances?version=2",
    "list --step short": "instances?step=short",
    "list --customer talkative": "instances?customer=talkative",
    "list --since 2099-01-01": "instances?since=2099-01-01",
    "list --unknown": "instances?unknown=true",
    "list --jobs": "instances?jobs=true",
    "messages": "messages",
    "messages --flow nurture": "messages?flow=nurture",
    "messages --status unsent": "messages?status=unsent",
    "messages --employee advisor7": "messages?employee=advisor7",
    "messages --customer wm7": "messages?customer=wm7",
    "dead-letters list": "dead-letters",
    "audit": "audit",
}
_COUNTS = {
    "diff nurture 1 2": "flows/nurture/diff?from=1&to=2",
    "flows": "flows",
    "flows nurture": "flows/nurture",
    "stats nurture": "flows/nurture/stats",
    "stats --by employee": "stats/employees",
}


async def _seed(system: Any) -> None:
    """Of ten customers, three answer, two buy, and five are still waited for."""

    async def send(kind: str, customers: list[str]) -> None:
        data = [{"employeeId": "li", "customerId": customer, "name": "张三", "state": "expo"} for customer in customers]
        await system.send_all([{"type": kind, "data": fields} for fields in data])

    await system.publish({"nurture.yaml": _FLOW})
    await send("lead.created", _SEEDS)
    for customer in _SEEDS:
        await system.until(f"default:nurture:li:{customer}", step="answer")
    await send("lead.created", _SEEDS[8:])
    await send("lead.replied", _SEEDS[:3])
    await send("deal.won", _SEEDS[3:5])
    for customer in _SEEDS[:5]:
        await system.ended(f"default:nurture:li:{customer}")
    await system.publish({"nurture.yaml": _FLOW.replace("3d", "5d")})
    await system.stop(*system.workers)


async def _add_messages(system: Any, customers: range) -> None:
    """They fall due on ten mornings, all of a morning's at one instant, and one in ten is never sent."""
    original, today = await system.record(_ONE), now_ms() // DAY * DAY

    def message(number: int, day: int) -> Message:
        due_at, is_sent = today - day * DAY, (number + day) % 10 != 0
        return Message(
            key=effect_key(entry_ref(f"wm{number}"), "nurture", "thanks", day),
            step="thanks",
            customer_id=f"wm{number}",
            employee_id=f"advisor{number % 600}",
            text="您好，上次聊到的方案，您考虑得怎么样了？",
            due_at=due_at,
            status="delivered" if is_sent else "unsent",
            reason="sent" if is_sent else "timeout",
            sent_at=due_at + number % 240 * MINUTE if is_sent else None,
        )

    for start in range(0, len(customers), 500):
        messages = [message(number, day) for number in customers[start : start + 500] for day in range(10)]
        await system.services.get(Messages).put(original, 1, messages)


async def _time_all(system: Any, watch: Stopwatch, size: int) -> None:
    watch.size = f"{size:,}"
    for line, path in (_LOOKUPS | _COUNTS).items():
        await watch.route(system, line, f"GET /v1/{path}", times=_REQUESTS)
        await watch.command(system, line)
    # Once each, since the gauges are kept for some seconds.
    for path in ("/healthz", "/readyz", "/metrics"):
        await watch.route(system, path, f"GET {path}")
    await watch.command(system, "stats nurture --html page.html")
    await watch.command(system, "list --all-workspaces", expected="nurture")
    await watch.command(system, "dead-letters list --all-workspaces")
    await watch.command(system, "list --json", expected=_ONE)
    rows = "".join(f"li,wm-list-{size}-{number},张三\n" for number in range(size))
    (system.folder / "list.csv").write_text(f"employeeId,customerId,name\n{rows}", encoding="utf-8")
    await watch.command(system, "enroll, as many rows", "enroll nurture list.csv --json", expected=f": {size},")


async def _measure(stack: Stack, folder: Path, sizes: tuple[int, ...]) -> None:
    watch = Stopwatch()
    async with target() as hook:
        settings = {"workspaces": {"default": {"connections": {"hook": {"base_url": hook.url}}}}}
        async with running(stack, folder, settings=settings) as system:
            await _seed(system)
            stored = len(_SEEDS)
            for before, size in pairwise((0, *sizes)):
                await _add_messages(system, range(before, size))
                # One customer has a tenth of everything.
                copies = (size - stored) // len(_SEEDS)
                stored += await copy_customers(system.services, _SEEDS, copies // 10, as_customer="talkative")
                stored += await copy_customers(system.services, _SEEDS, copies - copies // 10)
                await _time_all(system, watch, size)
    watch.print()
    small, large = (("route", f"{size:,}") for size in (sizes[0], sizes[-1]))
    if slow := [n for n in _LOOKUPS if watch.ms[n][large] > MOST_SLOWDOWN * watch.ms[n][small] + _NOISE_MS]:
        raise SystemExit(f"these slow down as instances pile up: {', '.join(slow)}")


def main(sizes: tuple[int, ...] = (10_000, 100_000)) -> None:
    with tempfile.TemporaryDirectory() as folder, Stack(Path(folder) / "stack", usual_ports=False) as stack:
        asyncio.run(_measure(stack, Path(folder), sizes))


if __name__ == "__main__":
    main()
