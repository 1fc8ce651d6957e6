"""What an operator does with the `temporal` CLI leaves genjin's records true."""

import json

from tests.engine.flows import go, ping, pinged, publish
from tests.support.waiting import eventually


async def waiting(system, name):
    steps = ping("first"), {"id": "wait", "waitFor": [{"on": f"{name}.next"}], "timeout": "3d"}, ping("second")
    await publish(system, name, *steps)
    await system.send_all([go(name)])
    await system.until(f"default:{name}:c1", step="wait")

    async def timer_is_set():
        return "TIMER_STARTED" in await system.temporal_cli(
            "workflow", "show", "-w", f"default:{name}:c1", "-o", "json"
        )

    await eventually(timer_is_set)
    return f"default:{name}:c1"


async def test_the_state_query_and_the_event_signal_take_plain_json(system, hook):
    instance = await waiting(system, "signalled")
    answer = await system.temporal_cli("workflow", "query", "-w", instance, "--name", "state", "-o", "json")
    state = json.loads(answer)["queryResult"][0]
    assert (state["step"], state["waiting"][0]["for"]) == ("wait", "signalled.next")
    for event in ('{"tipe": 1}', '{"type": "signalled.next"}'):
        await system.temporal_cli("workflow", "signal", "-w", instance, "--name", "event", "-i", event)
    ended = await system.ended(instance)
    assert pinged(hook, "signalled") == ["first", "second"]
    assert any("ignored an `event` signal" in line["text"] for line in ended["trace"])


async def test_cancelling_and_terminating_each_end_it_as_cancelled(system):
    ways = {
        "bysignal": (("signal", "--name", "cancel", "-i", '{"reason": "asked to"}'), "asked to"),
        "bycancel": (("cancel",), "cancelled in Temporal"),
        "byterminate": (("terminate",), "terminated in Temporal"),
    }
    for name, (command, _) in ways.items():
        instance = await waiting(system, name)
        await system.temporal_cli("workflow", *command, "-w", instance)
    for name, (_, reason) in ways.items():
        ended = await system.ended(f"default:{name}:c1", timeout=60)
        assert ended["status"] == "cancelled"
        assert reason in ended["reason"]
        assert ended["trace"][-1]["kind"] == "ended"


async def test_a_reset_repeats_no_visit_and_keeps_the_deadline(system, hook):
    instance = await waiting(system, "reset")
    before = await system.show(instance)
    await system.temporal_cli("workflow", "reset", "-w", instance, "--type", "FirstWorkflowTask", "--reason", "test")
    answer = await system.temporal_cli("workflow", "query", "-w", instance, "--name", "state", "-o", "json")
    assert json.loads(answer)["queryResult"][0]["waiting"][0]["until"] == before["nextTimerAt"]
    await system.send("reset.next", {"customerId": "c1"})
    ended = await system.ended(instance)
    assert (ended["status"], pinged(hook, "reset")) == ("completed", ["first", "second"])
    assert ended["trace"][: len(before["trace"])] == before["trace"]


async def test_an_ended_instance_stays_ended_after_a_reset(system, hook):
    instance = await waiting(system, "revived")
    await system.temporal_cli("workflow", "cancel", "-w", instance)
    before = await system.ended(instance)
    await system.temporal_cli("workflow", "reset", "-w", instance, "--type", "FirstWorkflowTask", "--reason", "test")
    result = await (await system.temporal()).get_workflow_handle(instance).result()
    assert result["status"] == "cancelled"
    assert (await system.show(instance), pinged(hook, "revived")) == (before, ["first"])
