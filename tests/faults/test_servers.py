"""Servers that are away, older, stricter or set up wrongly."""

import json
import threading

import aio_pika
from starlette.requests import Request
from temporalio import workflow
from temporalio.service import RPCError, RPCStatusCode, ServiceClient
from temporalio.worker import Worker

from adapters.mongo.connection import Mongo
from bridge.health import health_router
from engine.reports import server_checks
from tests.engine.flows import go, ping, pinged, publish
from tests.support.servers import own_temporal
from tests.support.system import free_port, running
from tests.support.waiting import eventually


async def queue_state(system):
    declared = await (await (await system.channel()).declare_queue(system.queue, passive=True)).declare()
    return declared.message_count, declared.consumer_count


async def test_a_queued_event_is_stored_while_temporal_is_down(stack, tmp_path):
    async with running(stack, tmp_path, workers=0, bridges=0) as system:
        nowhere = {"GENJIN_TEMPORAL_ADDRESS": f"127.0.0.1:{free_port()}"}
        system.bridges.append(bridge := system.process("bridge", "bridge", "--port", str(free_port()), **nowhere))
        await (await system.channel()).declare_queue(system.queue, durable=True)
        bridge.start()
        await system.enqueue({"type": "order.paid", "data": {"customerId": "c1"}})
        await eventually(lambda: system.services.get(Mongo).own("inbox").find_one({"type": "order.paid"}))


async def test_a_bridge_stops_consuming_while_mongodb_refuses_writes(stack, tmp_path):
    async with running(stack, tmp_path, workers=0) as system:
        database = system.services.get(Mongo).database

        async def refuse_writes(refused):
            for name in await database.list_collection_names(filter={"name": {"$ne": "genjin_bell"}}):
                await database.command("collMod", name, validator={"never": {"$exists": True}} if refused else {})

        async def state_is(expected):
            return await queue_state(system) == expected

        await database["genjin_health"].delete_many({})
        await eventually(lambda: database.list_collection_names(filter={"name": "genjin_inbox"}))
        await refuse_writes(True)
        await system.enqueue({"type": "order.paid", "data": {"customerId": "c1"}})
        await eventually(lambda: state_is((1, 0)))
        assert (await system.http.get(f"{system.bridge_url}/readyz?for=events")).status_code == 503
        await refuse_writes(False)
        await eventually(lambda: database["genjin_inbox"].find_one({"type": "order.paid"}))


async def test_readiness_asks_temporal_nothing_that_a_key_for_one_namespace_may_not(system, monkeypatch):
    async def refused(*arguments, **named):
        raise RPCError("Request unauthorized.", RPCStatusCode.PERMISSION_DENIED, b"")

    monkeypatch.setattr(ServiceClient, "check_health", refused)
    [route] = [route for route in health_router(system.services, dict).routes if route.path == "/readyz"]
    answer = await route.endpoint(Request({"type": "http", "query_string": b""}))
    assert json.loads(answer.body)["temporal"] is True


async def test_with_eager_start_off_a_workflow_that_temporal_ends_for_its_size_is_relaunched(stack, hook, tmp_path):
    limits = {"system.enableEagerWorkflowStart": "false", "system.transactionSizeLimit": 100_000}
    settings = {"workspaces": {"default": {"connections": {"hook": {"base_url": hook.url}}}}}
    steps = [f"get{n}" for n in range(6)]
    for step in steps:
        hook.answer(f"/large/c1/{step}", {"text": "x" * 30_000})
    async with (
        own_temporal(stack, tmp_path, **limits) as servers,
        running(servers, tmp_path, settings=settings) as system,
    ):
        await publish(
            system, "large", *(ping(step, saveAs="reply") for step in steps), {"id": "nap", "delay": "1s"}, ping("last")
        )
        await system.send_all([go("large")])
        assert (await system.ended("default:large:c1", timeout=60))["status"] == "completed"
        assert (pinged(hook, "large"), "instance.relaunched" in system.logs()) == ([*steps, "last"], True)
        assert "eager start is off" in (await system.genjin("doctor"))[1]


async def test_a_search_attribute_of_the_wrong_type_is_named(stack, tmp_path):
    async with running(stack, tmp_path, workers=0, bridges=0) as system:
        await system.temporal_cli(
            "operator", "search-attribute", "create", "--name", "GenjinVersion", "--type", "Keyword"
        )

        async def is_named():
            return "GenjinVersion has the wrong type: make it again as Int" in (await system.genjin("doctor"))[1]

        await eventually(is_named)


async def test_doctor_can_tell_a_classic_queue_from_a_quorum_queue(system):
    async with await aio_pika.connect(system.stack.amqp_url) as connection:
        channel = await connection.channel()
        await channel.declare_queue(
            quorum := f"{system.queue}-quorum", durable=True, arguments={"x-queue-type": "quorum"}
        )
        assert [await server_checks.is_quorum_queue(connection, name) for name in (system.queue, quorum)] == [
            False,
            True,
        ]


@workflow.defn(sandboxed=False)
class WhichThread:
    @workflow.run
    async def run(self) -> bool:
        return threading.current_thread() is threading.main_thread()


async def test_the_sdks_debug_mode_runs_workflow_code_on_the_event_loop(system):
    """The worker turns it on for this alone, and the SDK does not promise it."""
    client = await system.temporal()
    async with Worker(client, task_queue="threads", workflows=[WhichThread], debug_mode=True):
        assert await client.execute_workflow(WhichThread.run, id="threads", task_queue="threads")
