"""What every contender can be asked to do, and genjin as one: started on empty servers, and removed afterwards."""

import asyncio
import json
import shutil
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Container, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import aio_pika
from aio_pika.abc import AbstractChannel, AbstractIncomingMessage
from temporalio.client import Client

from adapters.mongo.connection import Mongo
from benchmarks.cpu import settle
from benchmarks.load import Load, event_request, require
from benchmarks.memory import Finished, run_command
from benchmarks.programs import Program
from benchmarks.sink import Sink, serving
from cli.sandbox.company import app_settings
from cli.stack.process import ChildProcess
from cli.stack.server import Server
from cli.stack.servers import Stack
from tests.support.system import System

LEAD = "lead.created"
"""The event that starts the flow with three calls."""
WELCOME = {"action": "sendWelcome", "with": {"text": "你好"}}


class Contender(ABC):
    """Takes events, callbacks and jobs as genjin does, and calls `sink`."""

    authorization = "none"

    def __init__(self, stack: Stack, sink: Sink, port: int, queue: str, processes: dict[str, ChildProcess]) -> None:
        self.sink, self.load = sink, Load(port)
        self.results: list[dict[str, Any]] = []
        self.warmed: set[object] = set()
        self._amqp_url, self._queue, self._processes = stack.amqp_url, queue, processes
        self._result_queue = f"{queue}-results"
        self._watched: dict[str, Server | ChildProcess] = {**processes, "RabbitMQ": stack.rabbit}
        self._channel: AbstractChannel

    @property
    def pids(self) -> dict[str, int]:
        pids = {name: process.pid for name, process in self._watched.items()}
        require(all(pids.values()), f"a process has stopped: {pids}")
        return {name: pid for name, pid in pids.items() if pid}

    def event(self, key: str, kind: str = LEAD, **more: object) -> bytes:
        return event_request(kind, key, self.authorization, **more)

    async def settle(self) -> None:
        await settle(self.pids)

    async def enqueue(self, urls: dict[str, str]) -> None:
        """A job for each key, persistent and confirmed."""

        async def publish(key: str, url: str) -> None:
            handler = {"event": "called", "queue": self._result_queue, "data": {"key": key}}
            body = json.dumps({"type": "requestUrl", "data": {"url": url, "resultHandler": handler}}).encode()
            message = aio_pika.Message(body, message_id=key, delivery_mode=aio_pika.DeliveryMode.PERSISTENT)
            await self._channel.default_exchange.publish(message, self._queue)

        await asyncio.gather(*(publish(key, url) for key, url in urls.items()))

    def kill(self) -> None:
        for process in self._processes.values():
            process.kill()

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        async def take(message: AbstractIncomingMessage) -> None:
            self.results.append(json.loads(message.body)["data"])
            await message.ack()

        async with await aio_pika.connect(self._amqp_url) as connection:
            self._channel = await connection.channel()
            results = await self._channel.declare_queue(self._result_queue, durable=True)
            consumer = await results.consume(take)
            try:
                with closing(self.load):
                    await self.load.connect()
                    yield
            finally:
                self.kill()
                await results.cancel(consumer)
                for queue in (self._queue, self._result_queue):
                    await self._channel.queue_delete(queue)

    @abstractmethod
    async def completed(self, since: float) -> int:
        """How many of the workflows started since then have completed."""

    @abstractmethod
    async def last_completion(self, since: float, but: Container[str] = ()) -> float:
        """When the last of them did, by its store's own record, so that no polling is in the timing.

        `but` are customers whose workflows do not count. Only genjin's ids name the customer.
        """

    @abstractmethod
    async def kept(self, since: float) -> int:
        """How many events it has stored since then."""


class OnTemporal(Contender):
    temporal: Client

    def watch(self, stack: Stack, temporal: Client) -> None:
        self.temporal = temporal
        self._watched["Temporal"] = stack.temporal

    async def count(self, since: float, status: str | None = None) -> int:
        return (await self.temporal.count_workflows(_search(since, status))).count

    async def completed(self, since: float) -> int:
        return await self.count(since, "Completed")

    async def last_completion(self, since: float, but: Container[str] = ()) -> float:
        runs = self.temporal.list_workflows(_search(since, "Completed"))
        ends = [run.close_time async for run in runs if run.id.rpartition(":")[2] not in but]
        return max(filter(None, ends)).timestamp()

    async def kept(self, since: float) -> int:
        return await self.count(since)


def _search(since: float, status: str | None) -> str:
    started = f"StartTime >= '{datetime.fromtimestamp(since, UTC).isoformat()}'"
    return f"{started} AND ExecutionStatus = '{status}'" if status else started


class _SystemOf(System):
    """Runs the worker and the bridge of any version."""

    def __init__(self, program: Program, stack: Stack, folder: Path, port: int, settings: dict[str, Any]) -> None:
        self.program = program
        super().__init__(
            stack, folder, workers=1, bridges=1, ports=[port], settings=settings, env={}, worker_arguments=()
        )

    def process(self, name: str, *arguments: str, **env: str) -> ChildProcess:
        command, log = [*self.program.command, *arguments], self.folder / f"{name}.log"
        return ChildProcess(name, command, log_file=log, env=self.env | env, cwd=self.folder)


class Genjin(OnTemporal):
    """It is changed only by its commands and routes, which the released commit has too."""

    def __init__(self, stack: Stack, sink: Sink, port: int, system: _SystemOf) -> None:
        super().__init__(
            stack, sink, port, system.queue, {"worker": system.workers[0], "bridge/front": system.bridges[0]}
        )
        self.system, self.services = system, system.services
        self.name = system.program.name
        self.instances = self.services.get(Mongo).own("instances")
        self.authorization = system.headers()["Authorization"]
        self._watched["MongoDB"] = stack.mongo

    async def command(self, *arguments: str) -> Finished:
        done = await run_command([*self.system.program.command, *arguments], self.system.folder, self.system.env)
        require(not done.status, f"genjin {' '.join(arguments)}: {done.printed[-500:]}{done.errors[-500:]}")
        return done

    async def post(self, path: str, **sent: Any) -> None:
        url, headers = self.system.bridge_url + path, {"Authorization": self.authorization}
        answer = await self.system.http.post(url, headers=headers, timeout=600, **sent)
        require(answer.is_success, f"POST {path}: {answer.text[:500]}")

    async def enroll(self, flow: str, employee_of: dict[str, str]) -> None:
        rows = "".join(f"{employee},{customer}\n" for customer, employee in employee_of.items())
        await self.post(f"/v1/flows/{flow}/enrolments", content=f"employeeId,customerId\n{rows}".encode())

    async def publish(self, flows: dict[str, tuple[str, Sequence[dict[str, Any]]]]) -> None:
        """Each flow's name, with its trigger and steps. All have a void, as real flows do, so the gate has work."""
        texts = {}
        for name, (on, steps) in flows.items():
            trigger = {"on": on, "instanceKey": "customerId", "reenter": "never"}
            numbered = [{"id": f"step{number}", **step} for number, step in enumerate(steps)]
            texts[f"{name}.yaml"] = json.dumps({"trigger": trigger, "void": [{"on": "deal.won"}], "steps": numbered})
        await self.post("/v1/flows", json={"files": texts})

    async def kept(self, since: float) -> int:
        return await self.services.get(Mongo).own("inbox").count_documents({"stored": {"$gte": int(since * 1000)}})


def call_step(url: str, step: object) -> dict[str, Any]:
    return {"action": "requestUrl", "with": {"url": f"{url}/call/${{{{ trigger.customerId }}}}/{step}"}}


@contextmanager
def empty_temporal(stack: Stack) -> Iterator[None]:
    """Backlogs and timers go with the database, so that they cannot run during the next turn."""
    stack.temporal.start()
    try:
        yield
    finally:
        stack.temporal.kill()
        shutil.rmtree(stack.temporal.directory)


def _zone_at_noon() -> str:
    """A zone in which it is about noon now, so that the nightly import never falls inside a timing."""
    return f"Etc/GMT{datetime.now(UTC).hour - 12:+}"


@asynccontextmanager
async def running_genjin(
    program: Program, stack: Stack, folder: Path, *, wecom_url: str | None = None
) -> AsyncIterator[Genjin]:
    """With the flows `welcome` and `lead`. Without `wecom_url`, the sink stands for WeCom."""
    port = stack.ports.take()
    with empty_temporal(stack):
        async with serving() as sink:
            settings = {
                "workspaces": {"default": {"wecom": app_settings(wecom_url or sink.url), "timezone": _zone_at_noon()}}
            }
            system = _SystemOf(program, stack, folder, port, settings)
            async with system.services, system.http:
                contender = Genjin(stack, sink, port, system)
                try:
                    await system.add_namespace(system.name)
                    await system.start(*system.workers, *system.bridges)
                    contender.watch(stack, await system.temporal())
                    calls = [call_step(sink.url, step) for step in range(3)]
                    await contender.publish({"welcome": ("friend.added", [WELCOME]), "lead": (LEAD, calls)})
                    async with contender.connected():
                        yield contender
                finally:
                    contender.kill()
                    await system.services.get(Mongo).database.command("dropDatabase")
