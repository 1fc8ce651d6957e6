"""What Temporal's UI and CLI show of an instance is true."""

import json
import re
from pathlib import Path

from temporalio.api.sdk.v1 import WorkflowMetadata

from tests.engine.flows import go, ping, publish, stop
from tests.support.waiting import eventually

WAIT = {"id": "wait", "delay": "1d"}
GUIDE = (Path(__file__).parents[2] / "docs" / "deploying" / "temporal.md").read_text()


async def handle(system, instance):
    return (await system.temporal()).get_workflow_handle(instance)


async def details(system, instance):
    query = (await handle(system, instance)).query("__temporal_workflow_metadata", result_type=WorkflowMetadata)
    return (await query).current_details


def documented(word):
    [query] = [query for query in re.findall(r'--query "(.*)"', GUIDE) if word in query]
    return query


async def counts(system, query, expected):
    async def agrees():
        assert (await (await system.temporal()).count_workflows(query)).count == expected
        return True

    # Temporal deletes a run in the background, up to a minute after it is asked.
    await eventually(agrees, timeout=90)


async def test_a_wake_signal_names_only_the_instances_own_events(system):
    await publish(system, "woken", WAIT, context={"seen": False}, listen=[{"on": "woken.note", "set": {"seen": True}}])
    await system.send_all([go("woken", "noted"), go("woken", "stopped")])
    await system.until("default:woken:noted", step="wait")
    await system.send_all([{"type": "woken.note", "data": {"customerId": "noted"}}, stop("woken", "stopped")])
    await system.until("default:woken:noted", ctx={"seen": True})
    events = (await (await handle(system, "default:woken:noted")).fetch_history()).events
    inputs = [
        payload.data
        for event in events
        for payload in event.workflow_execution_signaled_event_attributes.input.payloads
    ]
    assert inputs == [b'"woken.note"']


async def test_current_details_say_what_was_ignored_and_what_it_waits_for_and_keep_the_title_text(system):
    loop = [
        {"id": "count", "set": {"n": "${{ ctx.n + 1 }}"}},
        {"id": "nap", "delay": "1ms"},
        {"id": "again", "switch": [{"when": "ctx.n < 3", "next": "count"}]},
        {"id": "go", "waitFor": [{"on": "shown.next"}], "timeout": "1d"},
    ]
    await publish(system, "shown", *loop, ping("held"), context={"n": 0}, title="<b>sale</b> **now**")
    await system.send_all([go("shown")])
    await system.until(instance := "default:shown:c1", step="go")
    run = await handle(system, instance)
    await system.genjin("pause", "shown")
    await run.signal("evnet", {"type": "shown.next"})
    await run.signal("event", {"tipe": "shown.next"})
    await run.signal("event", {"type": "shown.next"})

    async def says_it_all():
        text = await details(system, instance)
        assert "Ignored `the signal evnet" in text
        assert "Ignored `an 'event' signal: an event's type is a name" in text
        assert "`count` (3 times)" in text
        assert "waiting for `the paused flow to be resumed, with a timeout` until" in text
        return text.startswith("`<b>sale</b> **now**` v1")

    await eventually(says_it_all)
    assert await (await run.describe()).static_summary() == "`<b>sale</b> **now**` v1"


async def test_an_instance_is_found_at_each_step_where_it_waits(system):
    await system.publish({"inner.yaml": json.dumps({"steps": [{"id": "nap", "delay": "1d"}]})})
    branches = {"one": [{"id": "awaitReply", "delay": "1d"}], "two": [{"id": "nested", "call": "inner"}]}
    await publish(system, "forked", {"id": "both", "parallel": branches})
    await system.send_all([go("forked")])
    await system.until("default:forked:c1", step="inner/nap")
    for step in ("awaitReply", "nested", "inner/nap", "both"):
        listed = await system.http.get(
            f"{system.bridge_url}/v1/instances", params={"step": step}, headers=system.headers()
        )
        assert [item["id"] for item in listed.json()["items"]] == ["default:forked:c1"]
        await counts(system, documented("awaitReply").replace("new-customer", "forked").replace("awaitReply", step), 1)


async def test_the_documented_queries_agree_with_list_after_resets_terminations_and_retries(system, hook):
    await publish(system, "counted", ping("call"), {"id": "awaitReply", "delay": "1d"})
    hook.answer("/counted/retried/call", 400, 200)
    names = ("waits", "reset", "terminated", "voided", "retried")
    await system.send_all([go("counted", name) for name in names])
    for name in names[:4]:
        await system.until(f"default:counted:{name}", step="awaitReply")
    await system.send_all([stop("counted", "voided")])
    await counts(system, "GenjinFlow = 'counted' AND GenjinOutcome IN ('failed', 'voided')", 2)
    await system.genjin("retry", "default:counted:retried")
    await system.temporal_cli("workflow", "terminate", "-w", "default:counted:terminated")
    for name in ("reset", "voided"):
        again = ("--type", "FirstWorkflowTask", "--reason", "test")
        await system.temporal_cli("workflow", "reset", "-w", f"default:counted:{name}", *again)
    await system.ended("default:counted:terminated")
    await counts(system, "WorkflowId = 'default:counted:voided' AND ExecutionStatus = 'Completed'", 2)
    queries = {
        "running": documented("awaitReply").replace("new-customer", "counted"),
        "voided": f"GenjinFlow = 'counted' AND {documented('voided')}",
        "failed": "GenjinFlow = 'counted' AND GenjinOutcome = 'failed'",
    }
    for (status, query), expected in zip(queries.items(), (3, 1, 0), strict=True):
        assert (
            len(json.loads((await system.genjin("list", "--flow", "counted", "--status", status, "--json"))[1]))
            == expected
        )
        await counts(system, query, expected)


async def test_a_nul_in_an_id_stays_out_of_search_attributes(system):
    await publish(system, "nul", WAIT)
    await system.send_all([go("nul", "a\0b")])
    await system.until("default:nul:a%00b", step="wait")
    described = await (await handle(system, "default:nul:a%00b")).describe()
    assert [pair.value for pair in described.typed_search_attributes if pair.key.name == "GenjinCustomer"] == [
        "a\ufffdb"
    ]
