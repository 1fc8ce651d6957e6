"""The simulator and the real engine make the same tasks, and give each message the same status and trace.

As in `scenarios.py`, what happens from outside is ten seconds apart on the virtual clock.
"""

import asyncio
import json
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial

import pytest

from adapters.clock import now_ms
from adapters.mongo.enrolments import Enrolments
from adapters.mongo.messages import Messages
from cli.sandbox.app import Sandbox
from genjin.durations import HOUR, SECOND
from genjin.simulator.tasks import tasks
from genjin.simulator.testfile import parse_offset
from tests.core.playing import START, case_of, event, send
from tests.parity.scenarios import STOPPED, started, steps
from tests.parity.test_parity import actual_of, expected_of
from tests.support.system import running
from tests.support.waiting import eventually
from tests.wecom.conftest import served

_GAP = 10 * SECOND
THREE = [started("0s", name) for name in ("c1", "c2", "c3")]
NEVER = {"confirmAfter": "never"}
AWAITED = {"await": "confirmed", "timeout": "1h"}


@dataclass
class Scenario:
    flow: str
    events: list[dict]
    results: dict[str, dict]
    """When the employee sends each step's task, or answers its card."""
    ends: list[str]
    statuses: list[str] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)
    """These three keep a scenario from agreeing with itself by doing nothing."""


def after(duration, **more):
    return {"confirmAfter": duration, **more}


def ask(timeout, **more):
    card = {"title": "打折？", "options": ["yes", "no"]}
    return json.dumps(
        {"id": "ask", "action": "askApproval", "with": card, "timeout": timeout, "saveAs": "asked"} | more
    )


def mark(step):
    return f"{{id: {step}, set: {{reached: {step}}}}}"


SCENARIOS = {
    "a message is a task of its own, and the flow goes on meanwhile": Scenario(
        steps(send("offer"), mark("next")),
        THREE[:2],
        {"offer": after("10s")},
        ["completed"] * 2,
        ["delivered"] * 2,
        ["c1", "c2"],
    ),
    "a confirmed message comes before the next, which a void withdraws": Scenario(
        steps(send("one", "1", **AWAITED), send("two", "2", **AWAITED)),
        [START, STOPPED],
        {"one": after("10s"), "two": NEVER},
        ["voided"],
        ["delivered", "withdrawn"],
        ["c1", "c1"],
    ),
    "a task that nobody sends times out": Scenario(
        steps(send("offer", **AWAITED | {"timeout": "3s", "onTimeout": "late"}, next="end"), mark("late")),
        [START],
        {"offer": NEVER},
        ["completed"],
        ["unsent"],
        ["c1"],
    ),
    "a batch is split by employee and by text": Scenario(
        steps(send("offer", "${{ trigger.customerId == 'c3' ? 'b' : 'a' }}"), batch="true"),
        [*THREE, event("0s", "a.started", {"employeeId": "wang", "customerId": "c4"})],
        {"offer": after("10s")},
        ["completed"] * 4,
        ["delivered"] * 4,
        ["c1 c2", "c3", "c4"],
    ),
    "a buyer leaves a batch, and the others go on once the new task is sent": Scenario(
        steps(send("offer", **AWAITED), mark("next"), batch="true"),
        [*THREE, STOPPED],
        {"offer": after("30s")},
        ["voided", "completed", "completed"],
        ["withdrawn", "delivered", "delivered"],
        ["c1 c2 c3", "c2 c3"],
    ),
    "a batch that nobody sends is unsent for all": Scenario(
        steps(send("offer", timeout="3s"), batch="true"),
        THREE,
        {"offer": NEVER},
        ["completed"] * 3,
        ["unsent"] * 3,
        ["c1 c2 c3"],
    ),
    "an approval is answered": Scenario(
        steps(ask("1h"), send("offer", when="ctx.asked.choice == 'yes'")),
        [START],
        {"ask": after("10s", ok={"choice": "yes", "by": "li"}), "offer": after("10s")},
        ["completed"],
        ["delivered"],
        ["c1"],
    ),
    "an approval times out": Scenario(steps(ask("2s"), send("never")), [START], {"ask": NEVER}, ["expired"]),
    "a void closes an approval": Scenario(
        steps(ask("1h"), send("never")), [START, STOPPED], {"ask": NEVER}, ["voided"]
    ),
}


def simulated(scenario, until=HOUR // 2):
    numbered = [{"id": f"e{number}"} | each for number, each in enumerate(scenario.events)]
    events = [each for each in numbered if parse_offset(each["at"]) <= until]
    case = case_of(scenario.flow, events, results=scenario.results, runFor=f"{until}ms")
    return events, case.play(), case.test.starts_at


def simulated_delivery(record):
    messages = [message for entry in record.entries for message in entry.machine.state.messages.values()]
    return {
        "messages": sorted((each.customer_id, each.step, each.text, each.status, each.reason) for each in messages),
        "tasks": sorted((task.employee, sorted(task.recipients)) for task in tasks(record)),
        "cards": sum(attempt.action == "askApproval" for attempt in record.attempts),
    }


async def real_delivery(system, sandbox, workspace):
    messages = await system.services.get(Messages).collection.find({"workspace": workspace}).to_list()
    return {
        "messages": sorted(tuple(map(each.get, ("customer", "step", "text", "status", "reason"))) for each in messages),
        "tasks": sorted((*set(task["holders"].values()), sorted(task["holders"])) for task in sandbox.tasks()),
        "cards": len(sandbox.cards()),
    }


def without_wecoms_own(found):
    """WeCom's record of a tap, and the click that carries an answer, have no counterpart in the simulator."""
    return {
        instance: [
            {name: value for name, value in line.items() if (name, line.get("action")) != ("result", "sendText")}
            for line in trace
            if line.get("type") != "card.clicked"
        ]
        for instance, [trace] in found["traces"].items()
    }


async def run_for_real(system, sandbox, workspace, scenario):
    events, whole, start = simulated(scenario)
    await system.publish({"f": scenario.flow}, workspace)
    answers = {attempt.confirmed_at - start: attempt for attempt in whole.attempts if attempt.confirmed_at}
    real_start = now_ms() // SECOND * SECOND - HOUR

    async def agrees(record):
        assert await real_delivery(system, sandbox, workspace) == simulated_delivery(record)
        # An instance in a batch is not woken when its task is made, so until the end its trace is behind.
        if record is whole or not whole.entries[0].definition.flow.batch:
            actual, expected = await actual_of(system, workspace), expected_of(record.timeline)
            assert without_wecoms_own(actual) == without_wecoms_own(expected)
        return True

    for moment in sorted({*answers, *(parse_offset(each["at"]) for each in events)}):
        # What shares an instant in the simulator is a list here.
        async with system.services.get(Enrolments).under_way(workspace, "f"):
            for each in (each for each in events if parse_offset(each["at"]) == moment):
                if "employeeId" in (data := each["data"]):
                    sandbox.add_customers(data["employeeId"], [data["customerId"]])
                await system.send(each["type"], data, workspace=workspace, id=each["id"], time=real_start + moment)
        if moment in answers and answers[moment].action == "askApproval":
            await sandbox.click("li", *sandbox.cards(), scenario.results["ask"]["ok"]["choice"])
        elif moment in answers:
            assert sandbox.tap()
        _, so_far, _ = simulated(scenario, moment + _GAP - 1)
        await eventually(partial(agrees, so_far), timeout=60)
    await eventually(partial(agrees, whole), timeout=30)
    return whole


@pytest.fixture(scope="module")
async def runs(stack, tmp_path_factory):
    """Every scenario runs at once, each with a workspace and a company of its own."""
    async with AsyncExitStack() as exits:
        names = [f"scenario{number}" for number in range(len(SCENARIOS))]
        sandboxes = {name: await exits.enter_async_context(served(Sandbox(corp_id=name))) for name in names}
        settings = {"workspaces": {name: {"wecom": each.settings(each.url)} for name, each in sandboxes.items()}}
        system = await exits.enter_async_context(running(stack, tmp_path_factory.mktemp("parity"), settings=settings))
        for name, sandbox in sandboxes.items():
            sandbox.configure(callback_url=f"{system.bridge_url}/wecom/{name}")
        pairs = zip(names, SCENARIOS.values(), strict=True)
        played = (run_for_real(system, sandboxes[name], name, scenario) for name, scenario in pairs)
        results = await asyncio.gather(*played, return_exceptions=True)
        assert "Traceback" not in system.logs(), system.logs()
    return dict(zip(SCENARIOS, results, strict=True))


@pytest.mark.parametrize("name", SCENARIOS)
async def test_the_engine_delivers_what_the_simulator_does(runs, name):
    if isinstance(record := runs[name], BaseException):
        raise record
    scenario, delivery = SCENARIOS[name], simulated_delivery(record)
    assert [entry.machine.state.status for entry in record.entries] == scenario.ends
    assert [status for *_, status, _ in delivery["messages"]] == scenario.statuses
    assert [" ".join(customers) for _, customers in delivery["tasks"]] == scenario.tasks
