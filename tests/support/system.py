"""genjin as users run it: real worker and bridge processes, on a database, queue and namespace of their own.

async with running(stack, folder, settings={...}) as system:      # one per test module: it takes a few seconds
    await system.publish({"hello.yaml": text})
    await system.send("lead.created", {"customerId": "c1"})
    shown = await system.ended("default:hello:c1")
"""

import asyncio
import json
import os
import secrets
import socket
import sys
from contextlib import asynccontextmanager
from urllib.parse import unquote, urlsplit

import aio_pika
import httpx
from google.protobuf.duration_pb2 import Duration
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest

from adapters.api_tokens import ApiTokens, Right
from adapters.mongo.connection import Mongo
from adapters.mongo.instance_search import InstanceSearch
from adapters.services import Services
from adapters.settings import load_settings
from adapters.temporal import Temporal
from cli.stack.process import ChildProcess
from engine.operations import versions
from engine.reports import instances as queries
from genjin.errors import NotFound
from tests.support.waiting import eventually

GENJIN = [sys.executable, "-m", "cli"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _workspace_of(instance):
    return unquote(instance.partition(":")[0])


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(name)} = {toml(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


class System:
    def __init__(self, stack, folder, *, workers, bridges, ports, settings, env, worker_arguments):
        self.stack, self.folder = stack, folder
        self.name = f"t{secrets.token_hex(4)}"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("GENJIN_")} | env
        self.written = {
            "mongo_url": urlsplit(stack.mongo_url)._replace(path=f"/{self.name}").geturl(),
            "amqp_url": stack.amqp_url,
            "temporal_address": stack.temporal_address,
            "temporal_namespace": self.name,
            "secret_key": secrets.token_hex(32),
            "queue": f"automation-{self.name}",
            "http": {"allow": ["127.0.0.1/32"]},
        } | settings
        self.write_settings()
        self.settings = load_settings(folder)
        self.services = Services(self.settings)
        self.queue = self.settings.queue
        ports = ports or [free_port() for _ in range(bridges)]
        self.bridge_urls = [f"http://127.0.0.1:{port}" for port in ports]
        self.workers = [self.process(f"worker{n}", "worker", *worker_arguments) for n in range(workers)]
        self.bridges = [self.process(f"bridge{n}", "bridge", "--port", str(port)) for n, port in enumerate(ports)]
        self.http = httpx.AsyncClient(timeout=30, trust_env=False)
        self._amqp = self._channel = None

    @property
    def bridge_url(self):
        return self.bridge_urls[0]

    def write_settings(self):
        text = "".join(f"{name} = {toml(value)}\n" for name, value in self.written.items())
        (self.folder / "genjin.toml").write_text(text, encoding="utf-8")

    def process(self, name, *arguments, **env):
        log = self.folder / f"{name}.log"
        return ChildProcess(name, [*GENJIN, *arguments], log_file=log, env=self.env | env, cwd=self.folder)

    def logs(self):
        return "".join(path.read_text() for path in sorted(self.folder.glob("*.log")))

    async def start(self, *processes):
        """Start workers or bridges, and wait until each can work."""
        before = {p: p.log_file.read_text().count("worker.ready") if p.log_file.exists() else 0 for p in processes}
        for process in processes:
            process.start()

        async def ready(process):
            if not process.running:
                raise process.failure("stopped")
            if process not in self.bridges:
                return process.log_file.read_text().count("worker.ready") > before[process]
            try:
                return (await self.http.get(f"{self.bridge_urls[self.bridges.index(process)]}/readyz")).is_success
            except httpx.TransportError:
                return False

        for process in processes:
            await eventually(lambda process=process: ready(process), timeout=90)

    async def stop(self, *processes):
        await asyncio.gather(*(asyncio.to_thread(process.stop) for process in processes))

    async def temporal(self):
        return await self.services.get(Temporal).client()

    async def add_namespace(self, name):
        day = Duration(seconds=86_400)
        await (await self.temporal()).workflow_service.register_namespace(
            RegisterNamespaceRequest(namespace=name, workflow_execution_retention_period=day)
        )

    async def copy_database(self):
        database = self.services.get(Mongo).database
        names = [name for name in await database.list_collection_names() if name != "genjin_bell"]
        return {name: await database[name].find().to_list() for name in names if not name.startswith("system.")}

    async def restore_database(self, copy):
        """genjin's own collections. A CRM's are left as they are."""
        database = self.services.get(Mongo).database
        for name in await database.list_collection_names():
            if name.startswith(("genjin_", "automation_")) and name != "genjin_bell":
                await database[name].delete_many({})
                if copy.get(name):
                    await database[name].insert_many(copy[name])

    async def _run(self, *command, stdin=None):
        pipe = asyncio.subprocess.PIPE
        child = await asyncio.create_subprocess_exec(
            *map(str, command), cwd=self.folder, env=self.env, stdin=pipe, stdout=pipe, stderr=pipe
        )
        out, err = await child.communicate(stdin.encode() if stdin else b"")
        return child.returncode, out.decode(), err.decode()

    async def genjin(self, *arguments, stdin=None):
        """The real command, in the project's folder: its exit code, output and errors."""
        return await self._run(*GENJIN, *arguments, stdin=stdin)

    async def temporal_cli(self, *arguments):
        where = ("--address", self.stack.temporal_address, "--namespace", self.name)
        code, out, err = await self._run(self.stack.programs.temporal, *arguments, *where)
        assert code == 0, err
        return out

    def headers(self, workspace="default", rights=None, subject="tester"):
        token = self.services.get(ApiTokens).mint(
            workspace=workspace, subject=subject, rights=map(Right, rights or Right), lifetime_ms=86_400_000
        )
        return {"Authorization": f"Bearer {token}"}

    async def publish(self, texts, workspace="default"):
        return [each.to_json() for each in await versions.publish(self.services, workspace, texts, by="tester")]

    async def send(self, type, data, *, workspace="default", **fields):
        await self.send_all([{"type": type, "data": data, **fields}], workspace=workspace)

    async def send_all(self, events, *, workspace="default"):
        answer = await self.http.post(f"{self.bridge_url}/v1/events", json=events, headers=self.headers(workspace))
        assert answer.status_code == 202, answer.text

    async def channel(self):
        if self._channel is None:
            self._amqp = await aio_pika.connect_robust(self.stack.amqp_url, reconnect_interval=0.5)
            self._channel = await self._amqp.channel()
        return self._channel

    async def enqueue(self, message, *, message_id=None):
        """Publish to the automation queue. The library invents a message id when none is given."""
        body = message if isinstance(message, bytes) else json.dumps(message).encode()
        persistent = aio_pika.Message(body, message_id=message_id, delivery_mode=aio_pika.DeliveryMode.PERSISTENT)
        await (await self.channel()).default_exchange.publish(persistent, self.queue)

    async def collect(self, queue):
        """A list that fills with the JSON messages published to `queue`."""
        messages = []

        async def take(message):
            messages.append(json.loads(message.body))
            await message.ack()

        await (await (await self.channel()).declare_queue(queue, durable=True)).consume(take)
        return messages

    async def show(self, instance, entry=None):
        """None until it exists."""
        try:
            return (await queries.show_instance(self.services, _workspace_of(instance), instance, entry)).to_json()
        except NotFound:
            return None

    async def record(self, instance):
        return await self.services.get(InstanceSearch).one(_workspace_of(instance), instance)

    async def until(self, instance, timeout=30, **expected):
        """Wait until `show` has these values."""

        async def reached():
            shown = await self.show(instance)
            assert shown and {name: shown[name] for name in expected} == expected, shown
            return shown

        return await eventually(reached, timeout=timeout)

    async def ended(self, instance, timeout=30):
        """Wait until its workflow has done its last withdrawal."""

        async def closed():
            assert await self.show(instance), f"{instance} has not started"
            record = await self.record(instance)
            shown = (await queries.shown(self.services, record)).to_json()
            assert not record.open, shown
            return shown

        return await eventually(closed, timeout=timeout)


@asynccontextmanager
async def running(stack, folder, *, workers=1, bridges=1, ports=None, settings=None, env=None, worker_arguments=()):
    """`settings` are keys of genjin.toml. `ports` fixes the bridges' ports, for a sandbox that must know them."""
    system = System(
        stack,
        folder,
        workers=workers,
        bridges=bridges,
        ports=ports,
        settings=settings or {},
        env=env or {},
        worker_arguments=worker_arguments,
    )
    async with system.services, system.http:
        await system.add_namespace(system.name)
        try:
            await system.start(*system.workers, *system.bridges)
            yield system
        finally:
            for process in (*system.workers, *system.bridges):
                process.kill()
            if system._amqp:
                await system._amqp.close()
