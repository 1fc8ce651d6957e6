"""The simulator and the real engine, on Temporal and MongoDB, give the same traces. So a flow test is evidence."""

import asyncio
import json
from collections import defaultdict
from http import HTTPStatus

import pytest

from adapters.clock import now_ms
from adapters.mongo.instances import Instances
from adapters.mongo.record import Record
from adapters.mongo.verdicts import Verdicts
from engine.operations import versions
from engine.reports import instances as queries
from genjin.durations import HOUR
from genjin.simulator.testfile import parse_offset
from genjin.steps.parallel import KINDS
from tests.core.playing import case_of
from tests.parity.scenarios import SCENARIOS
from tests.support.system import running
from tests.support.targets import target
from tests.support.waiting import eventually

WORKSPACES = {name: f"scenario{number}" for number, name in enumerate(SCENARIOS)}
OK = {"status": 200, "body": {"ok": True}}


def result_of(status):
    if status == 200:
        return {"ok": OK}
    kind = "retryable" if status >= 500 else "permanent"
    return {
        "error": kind,
        "code": f"http_{status}",
        "message": f"127.0.0.1 answered {status} {HTTPStatus(status).phrase}",
    }


def simulated(scenario):
    events = [({"id": f"e{number}"} if "type" in event else {}) | event for number, event in enumerate(scenario.events)]
    flows = case_of(scenario.flows).flows
    posts = [step.id for flow in flows for step in flow.by_id.values() if getattr(step, "action", "") == "requestUrl"]
    results = {step: [result_of(status) for status in scenario.statuses.get(step, [200])] for step in posts}
    return events, case_of(scenario.flows, events, results=results, runFor="10m").play()


def comparable(line):
    """Without clock times, what an action returned, which the simulator is told, and ids that flows made up."""
    ignored = {"at", "until", "text", "instance", "entry"}
    if line["kind"] == "attempt":
        ignored.add("result")
    if line.get("type", "").startswith("emitted."):
        ignored.add("id")
    return {name: value for name, value in line.items() if name not in ignored}


def is_from_outside(line):
    return line["kind"] in ("stored", "repeat", "paused", "resumed") and "emitted." not in line["message"]


def expected_of(timeline):
    traces = defaultdict(lambda: defaultdict(list))
    for line in timeline:
        if line["instance"]:
            traces[line["instance"]][line["entry"]].append(comparable(line))
    return {
        "traces": {instance: list(entries.values()) for instance, entries in traces.items()},
        "notStarted": sorted(line["message"] for line in timeline if line["kind"] == "notStarted"),
    }


async def actual_of(system, workspace):
    traces = defaultdict(list)
    async for row in system.services.get(Instances).collection.find({"workspace": workspace}, sort=[("entry", 1)]):
        traces[row["id"]].append(
            [
                comparable(line)
                for line in (await queries.shown(system.services, Record.model_validate(row))).to_json()["trace"]
            ]
        )
    verdicts = await system.services.get(Verdicts).collection.find({"workspace": workspace}).to_list(None)
    refusals = sorted(f"{each['flow']} did not start ({each['reason']}): {each['detail']}" for each in verdicts)
    found = json.dumps({"traces": traces, "notStarted": refusals})
    return json.loads(found.replace(f"{workspace}:", "default:"))


async def run_for_real(system, hook, workspace, scenario):
    """Send each event once the engine has come as far as the simulator had when that event arrived."""
    events, record = simulated(scenario)
    for step, statuses in scenario.statuses.items():
        hook.answer(f"/{workspace}/{step}", *(OK["body"] if status == 200 else status for status in statuses))

    async def reach(timeline):
        async def agrees():
            assert await actual_of(system, workspace) == expected_of(timeline)
            return True

        await eventually(agrees, timeout=25)

    await system.publish(scenario.flows, workspace)
    start = now_ms() // 1000 * 1000 - HOUR
    arrivals = [number for number, line in enumerate(record.timeline) if is_from_outside(line)]
    for event, arrival in zip(events, arrivals, strict=True):
        await reach(record.timeline[:arrival])
        if name := event.get("pause", event.get("resume")):
            await versions.set_paused(system.services, workspace, name, "pause" in event, by="tester")
            continue
        happened = start + parse_offset(event.get("time", event["at"]))
        await system.send(event["type"], event["data"], workspace=workspace, id=event["id"], time=happened)
    await reach(record.timeline)
    return record


@pytest.fixture(scope="module")
async def runs(stack, tmp_path_factory):
    """Every scenario runs at once, each in a workspace of its own."""
    async with target() as hook:
        workspaces = {
            name: {"connections": {"hook": {"base_url": f"{hook.url}/{name}"}}} for name in WORKSPACES.values()
        }
        async with running(stack, tmp_path_factory.mktemp("parity"), settings={"workspaces": workspaces}) as system:
            played = (run_for_real(system, hook, WORKSPACES[name], each) for name, each in SCENARIOS.items())
            results = await asyncio.gather(*played, return_exceptions=True)
            assert "Traceback" not in system.logs(), system.logs()
    return hook, dict(zip(SCENARIOS, results, strict=True))


@pytest.mark.parametrize("name", SCENARIOS)
async def test_the_engine_does_what_the_simulator_does(runs, name):
    hook, results = runs
    if isinstance(record := results[name], BaseException):
        raise record
    assert [entry.machine.state.status for entry in record.entries] == SCENARIOS[name].ends
    prefix = f"/{WORKSPACES[name]}"
    received = [
        (call.path.removeprefix(prefix), call.json) for call in hook.calls if call.path.startswith(f"{prefix}/")
    ]
    posted = [(each.arguments["url"], each.arguments["params"]) for each in record.attempts if "url" in each.arguments]
    assert received == posted


def test_the_scenarios_run_every_kind_of_step():
    entries = [entry for scenario in SCENARIOS.values() for entry in simulated(scenario)[1].entries]
    steps = [entry.definition.flow.by_id.get(place) for entry in entries for place in entry.machine.state.reached]
    assert {step.kind for step in steps if step} == set(KINDS)
