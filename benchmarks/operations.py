"""The commands and routes that change something, on one thing and on 100, then 1,000, with the worker running.

Whatever one sets going is waited for before the next is timed.
"""

import asyncio
import json
import secrets
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from adapters.mongo.connection import Mongo
from benchmarks.authoring import long_flow
from benchmarks.compared import reach
from benchmarks.stopwatch import Stopwatch
from cli.sandbox import gateway
from cli.sandbox.app import Sandbox
from cli.stack.servers import Stack
from tests.support.operated import ASKING
from tests.support.serving import serve
from tests.support.system import running
from tests.support.targets import target

_TRIGGER = (
    "trigger: {on: KIND.began, instanceKey: [employeeId, customerId], reenter: afterEnd}\nvoid: [{on: deal.won}]\n"
)
_FLOWS = {
    "waits.yaml": _TRIGGER.replace("KIND", "waits") + "steps: [{id: wait, delay: 3d}]",
    "fails.yaml": _TRIGGER.replace("KIND", "fails")
    + "steps: [{id: call, action: requestUrl, with: {connection: crm, url: /refuses}}]",
    "discount.yaml": ASKING,
}
_GATEWAY_SECRET = "only-for-this-benchmark"
_EMPLOYEES = 10
_numbers = count()


@dataclass
class Operator:
    system: Any
    sandbox: Sandbox
    refusing_url: str
    watch: Stopwatch
    size: int = 0

    def customers(self, many: int) -> Iterator[dict[str, str]]:
        for _ in range(many):
            employee, customer = f"advisor{(number := next(_numbers)) % _EMPLOYEES}", f"wm{number:030}"
            self.sandbox.add_employee(employee)
            self.sandbox.company.relate(employee, customer, status="friend")
            yield {"employeeId": employee, "customerId": customer}

    async def begin(self, flow: str, many: int) -> list[str]:
        customers = list(self.customers(many))
        await self.system.send_all([{"type": f"{flow}.began", "data": data} for data in customers])
        await self.rest()
        return [f"default:{flow}:{data['employeeId']}:{data['customerId']}" for data in customers]

    async def rest(self) -> None:
        """Until every event is routed, and every instance waits or has ended."""
        own = self.system.services.get(Mongo).own
        moving = {"open": True, "$or": [{"resting": {"$ne": True}}, {"status": {"$ne": "running"}}]}

        async def less_work() -> int:
            events = await own("inbox").count_documents({"queue": {"$exists": True}})
            return 10**6 - int(events + await own("instances").count_documents(moving))

        await reach(less_work, 10**6, "(a million less the work that is left)")

    async def command(self, label: str, line: str | None = None, expected: str = "") -> None:
        await self.watch.command(self.system, label, line, expected=expected)
        await self.rest()

    async def post(self, label: str, path: str, expected: str = "", **sent: Any) -> None:
        await self.watch.route(self.system, label, f"POST {path}", expected=expected, **sent)
        await self.rest()

    async def in_bulk(self, label: str, path: str, **filters: str) -> None:
        await self.post(label, path, f'"changed":{self.size},', json={"dryRun": False, **filters})


async def _publishing(op: Operator) -> None:
    steps, label = op.size // 2, "a flow of half as many steps"
    (op.system.folder / "long.yaml").write_text(long_flow(steps), encoding="utf-8")
    await op.command(f"publish, {label}", "publish long.yaml", "long")
    files = {"files": {"long.yaml": long_flow(steps, "您好")}}
    await op.post(f"diff of a draft, {label}", "/v1/flows/diff", "您好", json=files)
    await op.post(f"publish, {label}", "/v1/flows", '"changed":true', json=files)
    (op.system.folder / "long.yaml").write_text(long_flow(steps, "早上好"), encoding="utf-8")
    await op.command(f"diff of a draft, {label}", "diff long.yaml", "早上好")
    await op.post(f"rollback, {label}", "/v1/flows/long/rollback")
    await op.post(f"publish, {label}", "/v1/flows", '"changed":true', json=files)
    await op.command(f"rollback, {label}", "rollback long")
    await op.command(f"publish --all-workspaces, {label}", "publish long.yaml --all-workspaces", "default: ")


async def _events(op: Operator) -> None:
    await op.command("send, one", "send nobody.listens", "Stored")
    await op.post("send, one", "/v1/events", json={"type": "nobody.listens"}, times=5)
    events = [{"type": "nobody.listens", "data": data} for data in op.customers(op.size)]
    await op.post("send, a list", "/v1/events", f'"stored":{op.size},', json=events)
    chat = {"guid": "device", "cmd": 15000, "msgType": 2, "userId": 1, "msgData": {"content": "你好"}}
    items = [chat | {"senderId": n + 2, "msgUniqueIdentifier": secrets.token_hex(8)} for n in range(op.size)]
    await op.post("the gateway's callback, a list", f"/gateway/default/{_GATEWAY_SECRET}", json={"data": items})


async def _waiting_instances(op: Operator) -> None:
    rows = "".join(f"{data['employeeId']},{data['customerId']}\n" for data in op.customers(op.size))
    enrolments, listed = "/v1/flows/waits/enrolments", f"employeeId,customerId\n{rows}".encode()
    await op.post("enroll", enrolments, f'"starting":{op.size},', content=listed)
    await op.command("sync", expected=f"Checked {op.size} running instances")
    await op.command("replay, the running ones", 'replay --query ExecutionStatus="Running"')
    for verb in ("pause", "resume"):
        await op.command(verb, f"{verb} waits")
    for verb in ("pause", "resume"):
        await op.post(verb, f"/v1/flows/waits/{verb}")
    for verb in ("pause", "resume"):
        await op.post(f"{verb}, the workspace", f"/v1/flows/{verb}")
    await op.command("cancel, all", "cancel --flow waits --yes", f"Cancelled {op.size}")
    first, second, *_ = await op.begin("waits", op.size + 2)
    await op.command("cancel, one", f"cancel {first}", "Cancelled")
    await op.post("cancel, one", f"/v1/instances/{second}/cancel")
    await op.in_bulk("cancel, all", "/v1/instances/cancel", flow="waits")


async def _failed_instances(op: Operator) -> None:
    """They fail again each time, and so are there for the next timing."""
    since = await op.system.services.get(Mongo).own("instances").count_documents({"flow": "fails"})
    first, *_ = await op.begin("fails", op.size - since)
    await op.command("retry, one", f"retry {first}", "Retried")
    await op.post("retry, one", f"/v1/instances/{first}/retry")
    await op.command("retry, all", "retry --flow fails --yes", f"Retried {op.size}")
    await op.in_bulk("retry, all", "/v1/instances/retry", flow="fails")


async def _approvals(op: Operator) -> None:
    customers = [data["customerId"] for data in op.customers(2)]
    await op.system.send_all([{"type": "discount.asked", "data": {"customerId": each}} for each in customers])
    await op.rest()
    await op.command("approve, one", f"approve default:discount:{customers[0]} 同意")
    await op.post("approve, one", f"/v1/instances/default:discount:{customers[1]}/approve", json={"choice": "同意"})


async def _dead_letters(op: Operator) -> None:
    letters = op.system.services.get(Mongo).own("dead_letters")

    async def fill(message: bytes) -> list[str]:
        await asyncio.gather(*(op.system.enqueue(message) for _ in range(op.size)))
        await reach(lambda: letters.count_documents({"status": "open"}), op.size, "dead letters")
        await op.rest()
        return list(await letters.distinct("_id", {"status": "open"}))

    first, *_ = await fill(json.dumps({"type": "requestUrl", "data": {"url": op.refusing_url}}).encode())
    await op.command("dead-letters body, one", f"dead-letters body {first}", "requestUrl")
    await op.watch.route(op.system, "dead-letters body, one", f"GET /v1/dead-letters/{first}", times=5)
    await op.command("dead-letters redrive, one", f"dead-letters redrive {first}")
    await op.post("dead-letters redrive, one", f"/v1/dead-letters/{first}/redrive")
    await op.command("dead-letters redrive, all", "dead-letters redrive --all --yes", f"Redrove {op.size}")
    await op.in_bulk("dead-letters redrive, all", "/v1/dead-letters/redrive", kind="job")
    await op.command("dead-letters discard, all", "dead-letters discard --all --yes", f"Discarded {op.size}")
    await fill(b"{")
    await op.in_bulk("dead-letters discard, all", "/v1/dead-letters/discard", kind="message")


async def _upkeep(op: Operator) -> None:
    await op.command("token", "token --right read")
    _, token, _ = await op.system.genjin("token")
    await op.command("token --revoke, with its wait of 1 s", f"token --revoke {token}", "Revoked")
    await op.command("doctor")
    system, old = op.system, op.system.written["secret_key"]
    system.written |= {"secret_key": secrets.token_hex(32), "previous_secret_keys": [old]}
    system.write_settings()
    await op.command("reseal, all that is stored by now", "reseal", "Nothing stored needs")
    system.written |= {"secret_key": old, "previous_secret_keys": [system.written["secret_key"]]}
    system.write_settings()
    await op.command("reseal, all that is stored by now", "reseal", "Nothing stored needs")


async def _measure(stack: Stack, folder: Path, sizes: tuple[int, ...]) -> None:
    sandbox, watch = Sandbox(), Stopwatch()
    sandbox.add_employee("boss")
    async with serve(sandbox) as url, target() as hook:
        hook.answer("/refuses", 400)
        device = {"token": gateway.TOKEN, "callback_secret": _GATEWAY_SECRET, "accounts": {"li": "device"}}
        workspace = {
            "wecom": sandbox.settings(url),
            "gateway": {"url": f"{url}/gateway", **device},
            "connections": {"crm": {"base_url": hook.url}},
        }
        async with running(stack, folder, settings={"workspaces": {"default": workspace}}) as system:
            await system.publish(_FLOWS)
            op = Operator(system, sandbox, f"{hook.url}/refuses", watch)
            try:
                for size in sizes:
                    op.size, watch.size = size, f"{size:,}"
                    for part in _PARTS:
                        await part(op)
            finally:
                watch.print()
    await sandbox.close()


_PARTS = (_publishing, _events, _waiting_instances, _failed_instances, _approvals, _dead_letters, _upkeep)


def main(sizes: tuple[int, ...] = (100, 1000)) -> None:
    with tempfile.TemporaryDirectory() as folder, Stack(Path(folder) / "stack", usual_ports=False) as stack:
        asyncio.run(_measure(stack, Path(folder), sizes))
