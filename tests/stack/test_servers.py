import shutil
import socket
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import aio_pika
import httpx
import psutil
import pytest
from pymongo import AsyncMongoClient, MongoClient
from ruamel.yaml import YAML
from temporalio.client import Client

from cli.stack.servers import Stack
from genjin.errors import GenjinError
from tests.stack.processes import alive
from tests.support.waiting import eventually


@pytest.fixture
def data_dir(tmp_path):
    data_dir = tmp_path / "我的 project #1"
    yield data_dir
    shutil.rmtree(data_dir)


def processes_of(stack):
    """Found by working directory and arguments too, so that one which detached itself is included."""
    found = {psutil.Process(server.pid) for server in (stack.temporal, stack.mongo, stack.rabbit)}
    for process in psutil.process_iter(["cwd", "cmdline"]):
        if any(str(stack.data_dir) in text for text in [process.info["cwd"] or "", *(process.info["cmdline"] or [])]):
            found.add(process)
    return found


def listeners_of(processes):
    listeners = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            listeners += [each.laddr for each in process.net_connections() if each.status == psutil.CONN_LISTEN]
    return listeners


async def write_to_each_server(stack, name):
    temporal = await Client.connect(stack.temporal_address)
    await temporal.start_workflow("waiting", id=name, task_queue="nobody")
    async with AsyncMongoClient(stack.mongo_url, journal=True) as mongo:
        await mongo.test.kept.insert_one({"_id": name})
    async with await aio_pika.connect(stack.amqp_url) as rabbit:
        channel = await rabbit.channel()
        await channel.declare_queue(name, durable=True)
        message = aio_pika.Message(name.encode(), delivery_mode=aio_pika.DeliveryMode.PERSISTENT)
        await channel.default_exchange.publish(message, routing_key=name)


async def assert_each_server_kept(stack, name):
    temporal = await Client.connect(stack.temporal_address)
    await temporal.get_workflow_handle(name).terminate()

    async def listed_as_terminated():
        return [run async for run in temporal.list_workflows(f"WorkflowId='{name}' AND ExecutionStatus='Terminated'")]

    await eventually(listed_as_terminated)
    async with AsyncMongoClient(stack.mongo_url) as mongo:
        assert await mongo.test.kept.find_one({"_id": name})
    async with await aio_pika.connect(stack.amqp_url) as rabbit:
        queue = await (await rabbit.channel()).get_queue(name)
        message = await eventually(lambda: queue.get(no_ack=True, fail=False))
        assert message.body == name.encode()


def test_every_listener_is_on_loopback(stack):
    processes = processes_of(stack)
    listeners = listeners_of(processes)

    assert "epmd" in {process.name() for process in alive(processes)}
    assert {stack.temporal.port, stack.temporal.ui_port, stack.mongo.port, stack.rabbit.port} <= {
        listener.port for listener in listeners
    }
    assert [listener for listener in listeners if not ip_address(listener.ip).is_loopback] == []


def test_the_web_ui_reaches_temporal(stack):
    response = httpx.get(f"{stack.temporal_ui_url}/api/v1/namespaces/default", trust_env=False)

    assert response.json()["namespaceInfo"]["name"] == "default"


async def test_leaving_stops_everything_and_the_data_returns_on_other_ports(data_dir):
    with Stack(data_dir, usual_ports=False) as first:
        await write_to_each_server(first, "before-stop")
        processes = processes_of(first)

    await eventually(lambda: not alive(processes))

    with socket.create_server(("127.0.0.1", first.temporal.port)), Stack(data_dir, usual_ports=False) as second:
        await assert_each_server_kept(second, "before-stop")


async def test_killed_servers_return_with_their_data_at_the_same_addresses(data_dir):
    with Stack(data_dir, usual_ports=False) as stack:
        await write_to_each_server(stack, "before-kill")
        processes = processes_of(stack)

        for server in (stack.temporal, stack.mongo, stack.rabbit):
            server.kill()
        await eventually(lambda: not alive(processes))
        stack.start()

        await assert_each_server_kept(stack, "before-kill")


def test_a_server_starts_alone(data_dir):
    with Stack(data_dir, usual_ports=False, autostart=False) as stack:
        stack.mongo.start()

        assert psutil.Process(stack.mongo.pid).name() == "mongod"
        assert (stack.temporal.pid, stack.rabbit.pid) == (None, None)


def test_mongodb_starts_where_the_environment_would_turn_on_its_per_cpu_caches(data_dir, monkeypatch):
    """With this setting, which MongoDB's own advice and image have, it refuses to start on Linux 6.19 or later."""
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.pthread.rseq=0")
    with Stack(data_dir, usual_ports=False, autostart=False) as stack:
        stack.mongo.start()

        with MongoClient(stack.mongo_url) as client:
            assert not client.admin.command("serverStatus").get("tcmalloc", {}).get("usingPerCPUCaches")


def test_the_compose_file_turns_those_caches_off_too():
    compose = YAML(typ="safe").load(Path(__file__).parents[2] / "temporal-dev.yml")

    assert compose["services"]["mongo"]["environment"]["GLIBC_TUNABLES"] == "glibc.pthread.rseq=1"


def test_a_server_is_not_ready_because_another_answers_on_its_port(data_dir, mongo_url):
    with Stack(data_dir, usual_ports=False, autostart=False) as stack:
        stack.mongo.port, stack.mongo.url = urlsplit(mongo_url).port, mongo_url

        with pytest.raises(GenjinError, match=f"another process has its port {stack.mongo.port}"):
            stack.mongo.start()


def test_a_server_that_dies_at_start_is_quoted_and_the_others_are_stopped(data_dir):
    (data_dir / "temporal").mkdir(parents=True)
    (data_dir / "temporal/temporal.db").write_text("this was never a SQLite file")
    before = set(psutil.Process().children())

    with pytest.raises(GenjinError, match=r"(?s)Temporal exited while starting.*not a database"):
        Stack(data_dir, usual_ports=False).__enter__()

    assert set(psutil.Process().children()) <= before


def test_a_second_stack_on_the_same_data_is_refused(stack):
    with pytest.raises(GenjinError, match="Another dev stack is already using"):
        Stack(stack.data_dir, usual_ports=False).__enter__()
