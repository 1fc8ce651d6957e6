"""However a job ends, its handler is told, and is never told two different things."""

import asyncio
import json
import sys
import uuid

import pytest
from starlette.responses import Response

from adapters.clock import now_ms
from adapters.mongo.filters import InstanceFilter
from adapters.mongo.indexes import make_indexes
from adapters.mongo.instances import Instances
from adapters.mongo.job_endings import JobEndings
from cli.stack.process import ChildProcess
from engine.operations.instances import cancel, retry
from genjin.durations import DAY
from tests.chaos.rigged import TRAPS
from tests.crm.harness import bench_with, own_database
from tests.insight.test_indexes import examined
from tests.support.system import running
from tests.support.waiting import eventually


class Job:
    """One job with a queue of its own for its results."""

    def __init__(self, system, hook):
        self.system, self.name = system, uuid.uuid4().hex
        self.id, self.path = f"default:requestUrl:{self.name}", f"/{self.name}"
        self.url = hook.url + self.path

    async def send(self, *, refusing=False, **envelope):
        """A queue that is `refusing` has room for one message, and is full."""
        channel = await self.system.channel()
        full = {"x-max-length": 1, "x-overflow": "reject-publish"} if refusing else None
        self._queue, self._received = await channel.declare_queue(self.name, durable=True, arguments=full), []
        if refusing:
            await (await channel.get_underlay_channel()).basic_publish(b"null", routing_key=self.name)
        data = {"url": self.url, "method": "POST", "resultHandler": {"event": "done", "queue": self.name}}
        message = {"type": "requestUrl", "id": self.name, "data": data, **envelope}
        await self.system.enqueue(self.system.schema.message(message))

    async def send_for_tomorrow(self, **envelope):
        await self.send(runAt=now_ms() + DAY, **envelope)
        await self.system.until(self.id, step="runAt")

    async def cancel(self):
        await cancel(self.system.services, "default", InstanceFilter(id=self.id), by="li", dry_run=False)

    async def redrive(self):
        await self.system.ended(self.id)
        await retry(self.system.services, "default", InstanceFilter(id=self.id), by="li", dry_run=False)

    async def workflow(self):
        return (await self.system.temporal()).get_workflow_handle(self.id)

    async def received(self):
        while message := await self._queue.get(no_ack=True, fail=False):
            if content := json.loads(message.body):
                self._received.append(self.system.schema.report(content))
        return self._received

    async def results(self):
        """All that it will ever publish for its present ending."""

        async def nothing_more_is_due():
            await self.received()
            shown = await self.system.show(self.id)
            has_ended = shown and shown["status"] != "running"
            return has_ended and not await self.system.services.get(JobEndings).count_unchecked()

        await eventually(nothing_more_is_due, timeout=60)
        return await self.received()

    async def error(self):
        [result] = await self.results()
        assert result["data"]["isError"] is True
        return result["data"]["error"]


@pytest.fixture(scope="module")
async def system(schema, stack, tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("endings")
    (folder / TRAPS).mkdir()
    env = {"PYTHONPATH": str(pytestconfig.rootpath)}
    async with running(stack, folder, workers=0, env=env, settings={"crm": schema.settings}) as system:
        system.schema = schema
        command = [sys.executable, "-m", "tests.chaos.rigged", "worker"]
        system.workers.append(ChildProcess("worker", command, log_file=folder / "w.log", env=system.env, cwd=folder))
        await system.start(*system.workers)
        yield system


@pytest.fixture
def job(system, hook):
    return Job(system, hook)


async def by_api(job):
    url = f"{job.system.bridge_url}/v1/instances/{job.id}/cancel"
    assert (await job.system.http.post(url, json={}, headers=job.system.headers())).is_success


async def by_command(job):
    code, _, err = await job.system.genjin("cancel", job.id)
    assert code == 0, err


async def by_signal(job):
    await (await job.workflow()).signal("cancel", {"reason": "not needed"})


async def by_temporal(job):
    await (await job.workflow()).cancel()


async def by_terminate(job):
    await (await job.workflow()).terminate()


async def test_each_way_of_cancelling_publishes_one_failure_and_stops_the_chain(system, hook):
    async def told(end):
        job = Job(system, hook)
        await job.send_for_tomorrow(chained=[{"queue": job.name, "action": "next"}])
        await end(job)
        error = await job.error()
        assert (error["kind"], error["code"]) == ("permanent", "cancelled")
        return error["message"]

    messages = await asyncio.gather(*map(told, (by_api, by_command, by_signal, by_temporal, by_terminate)))
    assert [message.partition(" by ")[0] for message in messages] == [
        *("cancelled", "cancelled", "not needed", "cancelled in Temporal", "terminated in Temporal")
    ]
    assert not hook.calls


async def test_an_expired_job_reports_and_its_redrive_can_still_succeed(job):
    await job.send(runAt="2001-01-01T00:00:00Z")
    assert (await job.error())["code"] == "expired"
    await job.redrive()
    await job.system.until(job.id, status="completed")
    failure, success = await job.received()
    assert (success["data"]["isError"], success["id"] != failure["id"]) == (False, True)


@pytest.mark.parametrize(("end", "status"), [(Job.cancel, 200), (Job.cancel, 503), (by_terminate, 200)])
async def test_a_job_that_is_ended_during_its_call_says_whether_the_call_was_done(job, hook, end, status):
    async def once_it_has_ended(call):
        await end(job)
        await job.system.until(job.id, status="cancelled")
        await asyncio.sleep(1.5)
        return Response("made", status)

    hook.answer(job.path, once_it_has_ended)
    await job.send()
    await eventually(lambda: hook.calls)
    [result] = await job.results()
    outcome = result["data"]["result"]["body"] if status == 200 else result["data"]["error"]["code"]
    assert (outcome, len(hook.calls)) == ("made" if status == 200 else "cancelled", 1)


async def test_a_job_that_has_reported_says_nothing_more_when_it_is_cancelled(job, system, hook):
    stuck = Job(system, hook)
    await stuck.send(refusing=True, runAt=now_ms() + DAY)
    await job.send(chained=[{"queue": stuck.name, "action": "next"}])
    await system.until(job.id, step="chain")
    await job.cancel()
    assert [result["data"]["isError"] for result in await job.results()] == [False]


async def test_a_failure_that_the_broker_has_not_taken_is_published_unchanged_after_a_cancel(job, hook):
    hook.answer(job.path, Response("no such order", 404))
    await job.send(refusing=True)
    await job.system.until(job.id, step="reportError")
    await job.cancel()
    await eventually(unpublished := job.system.services.get(JobEndings).count_unpublished)
    error = await job.error()
    assert (await unpublished(), "job.result_not_published" in job.system.logs()) == (0, True)
    assert (error["code"], error["status"], error["body"]) == ("http_404", 404, "no such order")


async def test_a_redriven_job_that_is_cancelled_reports_only_a_success(system, hook):
    async def after_a_redrive(status):
        async def once_it_is_cancelled(call):
            await job.cancel()
            return status

        job = Job(system, hook)
        hook.answer(job.path, 404, once_it_is_cancelled)
        await job.send()
        await system.ended(job.id)
        assert (await job.error())["code"] == "http_404"
        await job.redrive()
        return [result["data"]["isError"] for result in await job.results()]

    assert await asyncio.gather(after_a_redrive(200), after_a_redrive(503)) == [[True, False], [True]]


async def test_a_worker_that_dies_just_after_publishing_repeats_the_same_message(system, hook):
    """First it dies in the workflow's own report, which a cancel then overtakes. Then it dies reporting a cancel."""
    done, waiting, [worker] = Job(system, hook), Job(system, hook), system.workers
    for job in (done, waiting):
        (system.folder / TRAPS / f"result published.{job.name}").write_text("SIGKILL")
    await waiting.send_for_tomorrow()
    await done.send()
    await eventually(lambda: not worker.running)
    await done.cancel()
    await system.start(worker)
    first, again = await done.results()
    assert (first["data"]["isError"], again) == (False, first)

    await waiting.cancel()
    await eventually(lambda: not worker.running)
    await system.start(worker)
    first, again = await waiting.results()
    assert (first["data"]["error"]["code"], again) == ("cancelled", first)


async def test_an_upgrade_reports_only_the_jobs_that_end_after_it(system, hook):
    before, during, after = jobs = [Job(system, hook) for _ in range(3)]
    records = system.services.get(Instances).collection
    await asyncio.gather(*(job.send_for_tomorrow() for job in jobs))
    await system.stop(*system.workers)
    await records.update_many({"id": {"$in": [job.id for job in jobs]}}, {"$set": {"format": 1}})
    as_the_first_release_did = {"status": "cancelled", "reason": "old", "endedAt": now_ms(), "checkAt": now_ms()}
    await records.update_one({"id": before.id}, {"$set": as_the_first_release_did})
    await during.cancel()
    await system.start(*system.workers)
    await after.cancel()
    assert [len(await job.results()) for job in jobs] == [0, 1, 1]


async def test_a_job_whose_workflow_was_lost_reports_once_when_it_is_cancelled(job, system):
    await job.send_for_tomorrow()
    await system.temporal_cli("workflow", "delete", "--workflow-id", job.id)

    async def is_lost():
        return (await system.record(job.id)).problem

    await eventually(is_lost, timeout=60)
    assert not await job.received()
    await job.cancel()
    assert (await job.error())["code"] == "cancelled"


async def test_finding_the_jobs_that_owe_a_result_reads_none_of_the_others(crm_url):
    async with bench_with(mongo_url=own_database(crm_url)) as bench:
        endings = bench.services.get(JobEndings)
        await make_indexes(bench.services)
        await endings.make_indexes()
        kinds = [
            {"status": "completed"},
            {"status": "cancelled", "kind": "flow"},
            {"status": "failed", "result": {"checkedAs": "failed"}},
            {"status": "cancelled", "result": {"due": now_ms() + DAY}},
        ]
        others = [{"id": n, "kind": "job"} | kinds[n % len(kinds)] for n in range(400)]
        await endings.collection.insert_many([*others, {"_id": "owes", "kind": "job", "status": "cancelled"}])
        assert await endings.due(10) == ["owes"]
        assert await examined(bench.services, lambda: endings.due(10)) < 20
