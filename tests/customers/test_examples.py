"""Each example gives the same traces, messages and tasks in the simulator and on real servers.

Both run it with its waits cut to seconds and without its send window, since real servers have a real clock.
"""

import asyncio
import json
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from adapters.clock import now_ms
from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances
from cli.sandbox.app import Sandbox
from engine.operations.customers import set_customer
from engine.operations.sync import sync_customers
from genjin.check.loading import read_document
from genjin.durations import SECOND
from genjin.simulator.testfile import parse_offset
from genjin.times import DEFAULT_ZONE, from_ms
from tests.core.playing import case_of
from tests.customers.helpers import until_routed
from tests.parity.test_delivery import real_delivery, simulated_delivery
from tests.parity.test_parity import actual_of, expected_of
from tests.support.system import running
from tests.support.targets import target
from tests.support.waiting import eventually
from tests.wecom.conftest import served

EXAMPLES = Path(__file__).parents[2] / "examples"
ZONE = ZoneInfo(DEFAULT_ZONE)
IDS = {"employeeId": "li", "customerId": "c1"}
ORDER = {"total": 300}


@dataclass
class Scenario:
    received: list[str]
    """Whom each message reaches, so that the two sides cannot agree by doing nothing."""
    customers: list[dict]
    events: list[dict] = field(default_factory=list)
    in_wecom: object = None
    """Makes WeCom call back. The simulator is given the events that the bridge made of that."""
    calls: tuple[str, ...] = ()


def customer(customer_id, *employees, **more):
    return {"customerId": customer_id, "employees": list(employees or ["li"]), **more}


def event(kind, time=None, **data):
    return {"at": "0s", "type": kind, "data": data} | ({"time": time} if time else {})


def birthday(days_from_now):
    return {"birthday": from_ms(now_ms() + days_from_now * 86_400_000, ZONE).strftime("1992-%m-%d")}


async def two_are_added(sandbox):
    await sandbox.add_customer("li", "c1", name="小明")
    await sandbox.add_customer("li", "buyer")


async def asks_the_price(sandbox):
    await sandbox.kf_write("c1", "这个多少钱？")


def scenarios():
    one = [customer("c1")]
    return {
        "birthday": Scenario(
            ["c1"], [customer("c1", attributes=birthday(0)), customer("c2", attributes=birthday(3)), customer("c3")]
        ),
        "weekly-vip": Scenario(
            ["c1", "c2", "c3"],
            [
                *(customer(name, tags=["VIP"]) for name in ("c1", "c2", "quiet")),
                customer("c3", "wang", tags=["VIP"]),
                customer("c4"),
            ],
            [event("customer.replied", customerId="quiet", text="退订")],
        ),
        "win-back": Scenario(
            ["away", "away"],
            [customer("away"), customer("recent"), customer("never")],
            [event("order.paid", "-70d", customerId="away"), event("order.paid", "-9d", customerId="recent")],
        ),
        "shop-order": Scenario(
            ["c1"],
            [
                customer("c1", aliases={"phone": "13800000001"}),
                customer("c2", name="客户 c2", aliases={"phone": "13800000002"}),
            ],
            [
                event("customer.optedOut", phone="13800000002"),
                *(event("shop.ordered", orderId=n, phone=f"+86 138-0000-000{n}") for n in (1, 2, 3)),
            ],
        ),
        "offer-test": Scenario(
            ["c1", "c2"],
            [customer(name) for name in ("c1", "c2", "c24")],
            [event("lead.created", customerId=name) for name in ("c1", "c2", "c24")],
        ),
        "onboarding": Scenario(
            ["c1"] * 3,
            [{"customerId": "c1", "name": "小明"}],
            [event("order.paid", "-9d", customerId="buyer")],
            in_wecom=two_are_added,
        ),
        "unpaid-order": Scenario(["c1"] * 2, one, [event("order.created", orderId=7, amount=99, **IDS)]),
        "discount-approval": Scenario(["c1"], one, [event("discount.requested", orderId=7, **IDS)]),
        "webinar": Scenario(
            ["c1"] * 2, one, [event("webinar.registered", webinarId="w1", startsAt="2027-03-03 20:00", **IDS)]
        ),
        "group-join": Scenario(
            ["c1"], one, [event("group.joined", groupId="g1", customerId="c1")], calls=("group-offer",)
        ),
        "keyword-reply": Scenario(["c1"], [], in_wecom=asks_the_price),
    }


def hurried(name, run_at):
    flow = read_document((EXAMPLES / f"{name}.yaml").read_text(encoding="utf-8"), file=f"{name}.yaml").value
    flow.pop("sendWindow", None)
    if "schedule" in flow.get("trigger", {}):
        flow["trigger"]["schedule"] = {"once": run_at}
    steps = list(flow["steps"])
    for step in steps:
        steps += [inner for branch in step.get("parallel", {}).values() for inner in branch]
        step |= {"delay": "1s"} if "delay" in step else {}
        step |= {"until": "startedAt + span('1s')"} if "until" in step else {}
        step |= {"timeout": "1s"} if "waitFor" in step else {}
    return json.dumps(flow, ensure_ascii=False)


def in_any_order(found):
    """A real employee taps later than a simulated one, and what WeCom then says has no counterpart in the simulator."""
    return found["notStarted"], {
        instance: sorted(
            json.dumps(line | {"result": line["kind"] == "condition" and line["result"]}, sort_keys=True)
            for line in trace
        )
        for instance, [trace] in found["traces"].items()
    }


async def set_up(system, sandbox, workspace, customers):
    vip = sandbox.add_tag("VIP")
    for each in customers:
        for employee in each.get("employees", ()):
            sandbox.add_customers(employee, [each["customerId"]], tags=[vip] if each.get("tags") else [])
        given = {name: each.get(name, {}) for name in ("aliases", "attributes")}
        await set_customer(system.services, workspace, each["customerId"], **given)
    await sync_customers(system.services, workspace)


def workspace_of(name):
    return f"{name}-shop"


async def run_both(system, sandbox, name, scenario):
    workspace = workspace_of(name)
    await set_up(system, sandbox, workspace, scenario.customers)
    events = [{"id": f"e{number}"} | each for number, each in enumerate(scenario.events)]

    async def send(chosen):
        for each in chosen:
            when = {"time": now_ms() + parse_offset(each["time"])} if "time" in each else {}
            await system.send(each["type"], each["data"], workspace=workspace, id=each["id"], **when)

    on = json.loads(hurried(name, ""))["trigger"].get("on")
    await send(each for each in events if each["type"] != on)
    await until_routed(system, workspace)
    run_at = from_ms(now_ms() + 5 * SECOND, ZONE).strftime("%Y-%m-%d %H:%M:%S")
    flows = {each: hurried(each, run_at) for each in (name, *scenario.calls)}
    await system.publish(flows, workspace)
    await send(each for each in events if each["type"] == on)
    if scenario.in_wecom:
        await scenario.in_wecom(sandbox)

    async def agrees():
        sandbox.tap()
        stored = [
            each async for each in system.services.get(Inbox).recorded(workspace) if each.source in ("wecom", "kf")
        ]
        called_back = [event(each.type, **each.data) | {"id": each.id, "source": each.source} for each in stored]
        given = {"customers": scenario.customers, "workspace": {"aliases": ["phone"]}, "start": run_at}
        results = {"lookup": {"ok": {"status": 200, "body": ORDER}}} if name == "discount-approval" else {}
        record = case_of(flows, [*events, *called_back], results=results, **given).play()
        assert record.entries
        assert await real_delivery(system, sandbox, workspace) == simulated_delivery(record)
        assert in_any_order(await actual_of(system, workspace)) == in_any_order(expected_of(record.timeline))
        return record

    async def has_ended():
        sandbox.tap()
        states = await system.services.get(Instances).collection.distinct("status", {"workspace": workspace})
        await asyncio.sleep(0.25)
        return states and "running" not in states

    await eventually(has_ended, timeout=150)
    return await eventually(agrees, timeout=30)


@pytest.fixture(scope="module")
async def runs(stack, tmp_path_factory):
    """Every example runs at once, each with a workspace and a company of its own."""
    async with AsyncExitStack() as exits:
        crm, all_of_them = await exits.enter_async_context(target()), scenarios()
        crm.answer("/orders/7", ORDER)
        sandboxes = {name: await exits.enter_async_context(served(Sandbox(corp_id=name))) for name in all_of_them}
        shared = {"aliases": ["phone"], "robots": {"default": "key"}, "connections": {"crm": {"base_url": crm.url}}}
        settings = {
            "workspaces": {workspace_of(name): {"wecom": s.settings(s.url)} | shared for name, s in sandboxes.items()}
        }
        system = await exits.enter_async_context(running(stack, tmp_path_factory.mktemp("examples"), settings=settings))
        for name, sandbox in sandboxes.items():
            sandbox.configure(callback_url=f"{system.bridge_url}/wecom/{workspace_of(name)}")
        played = (run_both(system, sandboxes[name], name, scenario) for name, scenario in all_of_them.items())
        results = await asyncio.gather(*played, return_exceptions=True)
        assert "Traceback" not in system.logs(), system.logs()
    return dict(zip(all_of_them, results, strict=True))


@pytest.mark.parametrize("name", scenarios())
async def test_an_example_does_on_real_servers_what_it_does_in_the_simulator(runs, name):
    if isinstance(record := runs[name], BaseException):
        raise record
    messages = simulated_delivery(record)["messages"]
    assert [to for to, _, _, status, _ in messages if status == "delivered"] == scenarios()[name].received
    assert {entry.machine.state.status for entry in record.entries} == {"completed"}


def test_every_example_is_run():
    run = {each for name, scenario in scenarios().items() for each in (name, *scenario.calls)}
    assert run == {file.stem for file in EXAMPLES.glob("*.yaml") if not file.stem.endswith(".test")}
