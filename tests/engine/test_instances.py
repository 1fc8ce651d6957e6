import asyncio

from adapters.mongo.filters import InstanceFilter
from adapters.mongo.inbox import Inbox
from adapters.mongo.verdicts import Verdicts
from engine.operations import instances as operations
from engine.operations import versions
from engine.reports.instances import list_instances
from tests.engine.flows import go, ping, pinged, publish, stop
from tests.support.waiting import eventually


async def refusals(system, flow):
    return [verdict["reason"] async for verdict in system.services.get(Verdicts).collection.find({"flow": flow})]


async def entries(system, flow):
    return (await list_instances(system.services, "default", InstanceFilter(flow=flow), limit=1000)).to_json()["items"]


async def test_an_instance_acts_sleeps_and_acts_again(system, hook):
    await publish(system, "plain", ping("first"), {"id": "wait", "delay": "2s"}, ping("second"))
    await system.send_all([go("plain")])
    waiting = await system.until("default:plain:c1", step="wait")
    assert waiting["nextTimerAt"] > waiting["stepEnteredAt"]
    assert pinged(hook, "plain") == ["first"]
    ended = await system.ended("default:plain:c1")
    assert (ended["status"], pinged(hook, "plain")) == ("completed", ["first", "second"])
    assert [line["step"] for line in ended["trace"] if line["kind"] == "entered"] == ["first", "wait", "second"]


async def test_a_void_ends_a_wait_at_once(system, hook):
    await publish(system, "voided", {"id": "wait", "delay": "3d"}, ping("late"))
    await system.send_all([go("voided")])
    await system.until("default:voided:c1", step="wait")
    await system.send_all([stop("voided")])
    ended = await system.ended("default:voided:c1")
    assert (ended["status"], ended["reason"], ended["nextTimerAt"]) == ("voided", "voided.stop", None)


async def test_a_void_stored_with_its_trigger_stops_the_first_action(system, hook):
    await publish(system, "overtaken", ping("first"))
    await system.send_all([stop("overtaken"), go("overtaken")])
    ended = await system.ended("default:overtaken:c1")
    assert [line["kind"] for line in ended["trace"]] == ["started", "event", "ended"]
    assert pinged(hook, "overtaken") == []


async def test_racing_triggers_enter_once(system, hook):
    await publish(system, "once", ping("hello"), reenter="never")
    await asyncio.gather(*(system.send_all([go("once")]) for _ in range(10)))
    await eventually(lambda: _count(refusals(system, "once"), 9))
    assert set(await refusals(system, "once")) == {"reenter"}
    assert pinged(hook, "once") == ["hello"]


async def _count(listing, expected):
    return len(await listing) == expected


async def test_a_trigger_behind_a_void_is_judged_after_the_end(system, hook):
    await publish(system, "again", ping("hello"), {"id": "wait", "delay": "3d"})
    await system.send_all([go("again", time="2020-01-01T00:00:00Z")])
    await system.until("default:again:c1", step="wait")
    await system.send_all([go("again")])
    await eventually(lambda: refusals(system, "again"))
    await system.send_all([stop("again", time="2020-01-02T00:00:00Z"), go("again")])
    await system.until("default:again:c1", entry=2, step="wait")
    assert [entry["status"] for entry in await entries(system, "again")] == ["voided", "running"]
    assert await refusals(system, "again") == ["running"]


async def test_a_slow_host_does_not_delay_a_void(system, hook):
    release = asyncio.Event()

    async def hang(call):
        await release.wait()
        return 200

    hook.answer("/slow/c1/first", hang)
    await publish(system, "slow", ping("first"), ping("second"))
    await system.send_all([go("slow")])
    await eventually(lambda: pinged(hook, "slow"))
    await system.send_all([stop("slow")])
    await system.until("default:slow:c1", status="voided")
    release.set()
    ended = await system.ended("default:slow:c1")
    assert pinged(hook, "slow") == ["first"]
    assert ended["trace"][-1]["outcome"] == "accepted"


async def test_a_pause_holds_actions_and_refuses_starts(system, hook):
    answer = {"id": "answer", "waitFor": [{"on": "held.next"}], "timeout": "1d"}
    await publish(system, "held", answer, ping("after"))
    await system.send_all([go("held")])
    await system.until("default:held:c1", step="answer")
    await versions.set_paused(system.services, "default", "held", True, by="tester")
    await system.send_all([{"type": "held.next", "data": {"customerId": "c1"}}, go("held", "c2")])
    await system.until("default:held:c1", step="after")
    assert (await eventually(lambda: refusals(system, "held")), pinged(hook, "held")) == (["paused"], [])
    await versions.set_paused(system.services, "default", "held", False, by="tester")
    assert (await system.ended("default:held:c1"))["status"] == "completed"
    assert pinged(hook, "held") == ["after"]


async def test_retry_goes_on_at_the_failed_step_unless_a_void_came_since(system, hook):
    await publish(system, "mended", ping("first"), ping("second"))
    for customer in ("c1", "c2"):
        hook.answer(f"/mended/{customer}/second", 400, 200)
        await system.send_all([go("mended", customer)])
        assert (await system.ended(f"default:mended:{customer}"))["status"] == "failed"
    await system.send_all([stop("mended", "c2")])
    done = await operations.retry(system.services, "default", InstanceFilter(flow="mended"), by="t", dry_run=False)
    assert done.to_json() == {"matched": 2, "changed": 2, "refused": []}
    await system.until("default:mended:c1", status="completed")
    await system.until("default:mended:c2", status="voided")
    assert (pinged(hook, "mended"), pinged(hook, "mended", "c2")) == (
        ["first", "second", "second"],
        ["first", "second"],
    )


async def test_one_of_many_contenders_holds_an_exclusion_group(system, hook):
    names = [f"rival{number}" for number in range(6)]
    for number, name in enumerate(names):
        await publish(system, name, {"id": "wait", "delay": "3d"}, exclusive={"group": "g", "priority": number // 2})
    await asyncio.gather(*(system.send_all([go(name, "contested")]) for name in names))

    async def settled():
        statuses = {name: [entry["status"] for entry in await entries(system, name)] for name in names}
        assert all([statuses[name] or await refusals(system, name) for name in names])
        live = [name for name in names if statuses[name] == ["running"]]
        return live in (["rival4"], ["rival5"])

    await eventually(settled)


async def test_one_event_reaches_more_instances_than_a_page(system):
    trigger = {"on": "wide.go", "instanceKey": ["employeeId", "customerId"], "reenter": "never"}
    await publish(system, "wide", {"id": "wait", "delay": "3d"}, trigger=trigger)
    await system.send_all([{"type": "wide.go", "data": {"employeeId": "li", "customerId": n}} for n in range(110)])

    async def all_are(**expected):
        found = await entries(system, "wide")
        return len(found) == 110 and all(entry[name] == value for entry in found for name, value in expected.items())

    await eventually(lambda: all_are(step="wait"), timeout=60)
    await system.send("wide.stop", {"employeeId": "li"})
    await eventually(lambda: all_are(status="voided"), timeout=60)


async def test_a_flood_of_events_continues_as_new_and_loses_none(system):
    count = [{"on": "flood.tick", "set": {"count": "${{ ctx.count + 1 }}"}}]
    await publish(system, "flood", {"id": "wait", "delay": "3d"}, context={"count": 0}, listen=count)
    await system.send_all([go("flood")])
    before = await system.until("default:flood:c1", step="wait")
    await system.stop(*system.workers)
    tick = {"type": "flood.tick", "data": {"customerId": "c1", "padding": "x" * 600}}
    for _ in range(2):
        await system.send_all([tick] * 1000)
    # One wake-up for them all: a signal that lands as a run closes makes Temporal put off continuing as new.
    inbox = system.services.get(Inbox)
    await inbox.routed((await inbox.collection.distinct("_id", {"type": "flood.tick"}))[1:])
    await system.start(*system.workers)
    after = await system.until("default:flood:c1", ctx={"count": 2000}, timeout=60)
    assert after["nextTimerAt"] == before["nextTimerAt"]
    assert sum(line["kind"] == "event" for line in after["trace"]) == 2000
    history = await (await system.temporal()).get_workflow_handle("default:flood:c1").fetch_history()
    assert history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id


async def test_a_job_reports_its_result_and_a_repeat_runs_once(system, hook):
    results = await system.collect(f"results-{system.name}")
    handler = {"event": "done", "queue": f"results-{system.name}", "data": {"tag": 1}}
    job = {"type": "requestUrl", "id": "j1", "data": {"url": f"{hook.url}/job", "resultHandler": handler}}
    await system.enqueue(job)
    assert (await system.ended("default:requestUrl:j1"))["status"] == "completed"
    await system.enqueue(job)
    await system.enqueue(job | {"id": "j2"})
    await eventually(lambda: len(results) == 2)
    assert len(hook.at("/job")) == 2
    assert (results[0]["data"]["tag"], results[0]["data"]["result"]["body"]) == (1, {"ok": True})
