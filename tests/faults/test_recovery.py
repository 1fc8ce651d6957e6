"""Temporal and MongoDB out of step: nothing is cancelled or sent twice, and `genjin recover` brings all back."""

import json

import pytest

from adapters.mongo.connection import Mongo
from tests.engine.flows import go, ping, pinged, publish, stop
from tests.support.system import running
from tests.support.waiting import eventually

WAIT = {"id": "wait", "waitFor": [{"on": "lost.next"}], "timeout": "3d"}


@pytest.fixture
async def system(stack, hook, tmp_path):
    hook.reset()
    settings = {"workspaces": {"default": {"connections": {"hook": {"base_url": hook.url}}}}}
    async with running(stack, tmp_path, settings=settings) as system:
        await publish(system, "lost", ping("first"), WAIT, ping("second"))
        await system.send_all([go("lost", name) for name in ("a", "b")])
        system.deadline = (await system.until("default:lost:a", step="wait"))["nextTimerAt"]
        await system.until("default:lost:b", step="wait")
        yield system


def go_on(customer, **fields):
    return {"type": "lost.next", "data": {"customerId": customer}, **fields}


async def recover(system, *options):
    code, out, err = await system.genjin("recover", "--json", *options)
    assert code == 0, err
    return json.loads(out)


async def test_a_worker_on_another_namespace_refuses_until_the_database_is_moved_there(system, hook):
    await system.add_namespace(other := f"{system.name}-new")
    system.workers.append(stray := system.process("stray", "worker", GENJIN_TEMPORAL_NAMESPACE=other))
    stray.start()
    await eventually(lambda: "this database belongs to Temporal's namespace" in stray.log_file.read_text())
    assert "worker.ready" not in stray.log_file.read_text()

    system.env["GENJIN_TEMPORAL_NAMESPACE"] = other
    code, out, _ = await system.genjin("doctor")
    assert (code, "genjin recover" in out) == (1, True)
    assert (await recover(system, "--dry-run"))["relaunched"] == 2
    assert (await system.genjin("recover"))[0] == 1, "with nobody to ask, it needs --yes"
    assert "worker.ready" not in stray.log_file.read_text()
    assert (await recover(system, "--yes"))["relaunched"] == 2
    await eventually(lambda: "worker.out_of_step" in system.workers[0].log_file.read_text())
    await system.send_all([go_on("b")])
    assert ((await system.ended("default:lost:b"))["status"], pinged(hook, "lost", "b")) == (
        "completed",
        ["first", "second"],
    )
    await system.until("default:lost:a", status="running", nextTimerAt=system.deadline)
    assert (await system.http.get(f"{system.bridge_url}/readyz")).json()["temporal"] is False


async def test_a_deleted_workflow_is_reported_and_can_be_resumed_with_what_came_meanwhile(system, hook):
    for name in ("a", "b"):
        await system.temporal_cli("workflow", "delete", "-w", f"default:lost:{name}")
    for name in ("a", "b"):
        await system.until(
            f"default:lost:{name}", 60, status="running", reason="stuck: Temporal has no workflow for it"
        )
    assert "genjin_lost_workflows 2.0" in (await system.http.get(f"{system.bridge_url}/metrics")).text
    await system.send_all([go_on("a"), stop("lost", "b"), go_on("b")])
    assert (await system.genjin("retry", "default:lost:a"))[0] == 0
    assert (await recover(system, "--yes"))["relaunched"] == 1
    assert [(await system.ended(f"default:lost:{name}"))["status"] for name in "ab"] == ["completed", "voided"]
    assert [pinged(hook, "lost", name) for name in "ab"] == [["first", "second"], ["first"]]


async def test_a_restore_under_a_running_worker_stops_it_and_recover_writes_back_what_temporal_knows(system, hook):
    copy = await system.copy_database()
    await publish(system, "lost", ping("first"), WAIT, ping("newer"))
    since = [go_on("a", id="e1"), go("lost", "new", id="e2")]
    await system.send_all(since)
    await system.enqueue({"type": "requestUrl", "id": "later", "runAt": "2999-01-01", "data": {"url": hook.url}})
    await system.ended("default:lost:a"), await system.until("default:lost:new", step="wait")
    await system.until("default:requestUrl:later", step="runAt")
    deployment = system.services.get(Mongo).own("deployment")
    await eventually(
        lambda: deployment.find_one({"heartbeats": {"$gt": copy["genjin_deployment"][0]["heartbeats"] + 1}})
    )
    await system.restore_database(copy)
    await eventually(lambda: "MongoDB is older than Temporal" in system.logs())

    result = await recover(system, "--yes")
    assert [(send["instance"], send["step"]) for send in result["sentSinceCopy"]] in (
        done := [("default:lost:a", "second"), ("default:lost:new", "first")],
        done[::-1],
    )
    assert (result["lostJobs"], (await system.show("default:lost:a"))["status"]) == (
        ["default:requestUrl:later"],
        "completed",
    )
    await system.send_all([*since, go_on("new")])
    assert (await system.ended("default:lost:new"))["version"] == 2
    assert [pinged(hook, "lost", name) for name in ("a", "new")] == [["first", "second"], ["first", "newer"]]
    assert (await system.genjin("doctor"))[0] == 0
