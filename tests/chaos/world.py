"""Two workers and two bridges, the outside world around them, and a record of what they acknowledged."""

import asyncio
import itertools
import json
import os
import random
import signal
import sys
import uuid
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import httpx
from pymongo.errors import PyMongoError

from adapters.amqp.publisher import Publisher
from adapters.background import until_it_works
from adapters.clock import now_ms
from adapters.mongo.connection import OUTAGE
from adapters.mongo.tasks import Tasks
from cli.sandbox.app import Sandbox
from cli.stack.process import ChildProcess
from genjin.crm.messages import Outgoing
from genjin.errors import RetryableError
from tests.chaos.rigged import NO_ROUTING, TRAPS
from tests.support.serving import serve
from tests.support.system import free_port, running
from tests.support.targets import target
from tests.support.waiting import eventually

EMPLOYEE = "li"
CRM_WORKSPACE = "65f000000000000000000001"
PATIENCE_S = 90
CREATE, SEARCH = "externalcontact/add_msg_template", "externalcontact/get_groupmsg_list_v2"
READ, CANCEL = "externalcontact/get_groupmsg_task", "externalcontact/cancel_groupmsg_send"
_ROOT = Path(__file__).parents[2]


def text(step, **more):
    """A mass-send task. Every customer gets the same words, so reading back must check the recipient."""
    return {"id": step, "action": "sendText", "with": {"text": step}, **more}


def call(step, **more):
    url = "/${{ trigger.customerId }}/" + step
    return {"id": step, "action": "requestUrl", "with": {"connection": "hook", "url": url}, **more}


def wait(step="wait", **more):
    return {"id": step, "waitFor": [{"on": "chaos.next"}], "since": "start", "timeout": "1d", **more}


def subject_of(point, customer):
    """A task's checkpoints name no customer, since it may have many."""
    return "anyone" if point.startswith("task.") else customer


COUNTING = {"context": {"notes": 0}, "listen": [{"on": "chaos.note", "set": {"notes": "${{ ctx.notes + 1 }}"}}]}


@dataclass
class Expected:
    customer: str
    status: str
    sends: tuple[str, ...] = ()
    never: tuple[str, ...] = ()
    ctx: dict = field(default_factory=dict)
    messages: dict = field(default_factory=dict)
    """By step, the status that its message must end with."""


class InsistentSandbox(Sandbox):
    """Repeats a callback, to either bridge, until it is answered 200."""

    world = None

    async def event(self, fields, times=1):
        fields = {"CreateTime": now_ms() // 1000} | fields
        while True:
            self.callback_url = f"{self.world.next_bridge()}/wecom/default"
            if await super().event(fields, times) == 200:
                self.world.events += 1
                return 200
            await asyncio.sleep(0.2)


class World:
    def __init__(self, system, sandbox, hook, seed):
        self.system, self.sandbox, self.hook, self.stack = system, sandbox, hook, system.stack
        self.random = random.Random(seed)
        self.events = self.faults = 0
        self.expected: dict[str, Expected] = {}
        self.figures: list[str] = []
        self.chains: list[str] = []
        self.reported: set[str] = set()
        self.voided_at: dict[str, int] = {}
        self.exact: set[str] = set()
        """Customers who had no send past its check when their void was acknowledged."""
        self.stalls: list[tuple[int, int]] = []
        """When a worker was frozen or MongoDB was away, either of which can come between a check and its send."""
        self.tapping: set[str] = set()
        """The employee sends a task that can reach only these customers. Every other task must be withdrawn."""
        self.tapped_unseen: set[str] = set()
        """Tasks that were sent between their last read and their cancel, which is the one stated limit of batches."""
        self.results_queue = f"results-{system.name}"
        self.traps = system.folder / TRAPS
        self.traps.mkdir()
        self._turn = itertools.count()
        self._headers = system.headers()

    async def publish(self, name, *steps, on=None, reenter="never", **more):
        trigger = {"on": on or f"{name}.go", "instanceKey": ["employeeId", "customerId"], "reenter": reenter}
        flow = {"trigger": trigger, "void": [{"on": ["chaos.void", "friend.removed"]}], "steps": steps}
        # The scenarios share one MongoDB, and another's large file can stall it for longer than a write is given.
        publish = partial(self.system.publish, {f"{name}.yaml": json.dumps(flow | more)})
        await until_it_works("publish.failed", publish, on=OUTAGE)

    def instance(self, flow, customer):
        return f"default:{flow}:{EMPLOYEE}:{customer}"

    def expect(self, flow, customer, status, **more):
        self.expected[self.instance(flow, customer)] = Expected(customer, status, **more)

    async def until(self, flow, customer, **shown):
        return await self.system.until(self.instance(flow, customer), timeout=PATIENCE_S, **shown)

    async def eventually(self, check):
        return await eventually(check, timeout=PATIENCE_S)

    async def keep_tapping(self):
        while True:
            for task in (task for task in self.sandbox.tasks() if task["status"] == "waiting"):
                contacts = [to for to, by in task["holders"].items() if self.sandbox.company.status(by, to) == "friend"]
                if contacts and self.tapping.issuperset(contacts):
                    self.sandbox.tap(task=task["msgid"])
            await asyncio.sleep(0.5)

    async def keep_hurrying_reads(self):
        """Reads grow rarer as a task ages. Rather than wait, this brings forward the planned read of a sent task."""
        tasks = self.system.services.get(Tasks).collection
        while True:
            await asyncio.sleep(2)
            sent, now = [task["msgid"] for task in self.sandbox.tasks() if task["status"] == "sent"], now_ms()
            planned = {"queue": "bulk", "lease": None, "state": "open", "due": {"$gt": now}, "msgid": {"$in": sent}}
            with suppress(PyMongoError):
                await tasks.update_many(planned, {"$set": {"readAt": now, "due": now}})

    # Events. Each is offered until it is acknowledged, and never again.

    def next_bridge(self):
        return self.system.bridge_urls[next(self._turn) % 2]

    def event(self, type, customer, *, id=None, **data):
        return {"id": id or uuid.uuid4().hex, "type": type, "data": {"customerId": customer, **data}}

    def trigger(self, flow, customer, **data):
        self.sandbox.add_employee(EMPLOYEE)
        self.sandbox.company.relate(EMPLOYEE, customer, status="friend")
        return self.event(f"{flow}.go", customer, employeeId=EMPLOYEE, **data)

    async def post(self, body):
        return await self.system.http.post(f"{self.next_bridge()}/v1/events", content=body, headers=self._headers)

    async def send(self, *events):
        while True:
            with suppress(httpx.TransportError):
                answer = await self.post(json.dumps(events))
                if answer.status_code == 202:
                    self.events += len(events)
                    return
                assert answer.status_code == 503, answer.text
            await asyncio.sleep(0.2)

    async def start(self, flow, customer, **data):
        await self.send(self.trigger(flow, customer, **data))

    async def tell(self, type, customer, **data):
        await self.send(self.event(type, customer, **data))

    async def void(self, customer, *, exact=True, by_callback=False):
        await (self.sandbox.remove_customer(EMPLOYEE, customer) if by_callback else self.tell("chaos.void", customer))
        self.voided_at[customer] = now_ms()
        if exact:
            self.exact.add(customer)

    async def enqueue(self, message):
        outgoing = Outgoing(queue=self.system.queue, id=message["id"], body=json.dumps(message).encode())
        while True:
            with suppress(RetryableError):
                await self.system.services.get(Publisher).publish(outgoing)
                self.events += 1
                return
            await asyncio.sleep(0.5)

    async def chain(self, name):
        """Three jobs: a call, an object, and a call whose result is reported."""
        handler = {"event": "done", "queue": self.results_queue, "data": {"chain": name}}
        links = {
            "createObject": {"model": "lead", "fields": {"title": name}},
            "requestUrl": {"url": f"{self.hook.url}/{name}/last", "resultHandler": handler},
        }
        chained = [{"queue": self.system.queue, "action": action, "data": data} for action, data in links.items()]
        data = {"wsId": CRM_WORKSPACE, "url": f"{self.hook.url}/{name}/first"}
        await self.enqueue({"type": "requestUrl", "id": name, "data": data, "chained": chained})
        self.chains.append(name)

    # Faults.

    def arm(self, point, customer, signal_name="SIGKILL"):
        (draft := self.traps / "draft").write_text(signal_name)
        draft.rename(self.traps / f"{point}.{customer}")

    async def sprung(self, point, customer):
        """The id of the process that ran into the trap."""
        [trap] = await self.eventually(lambda: list(self.traps.glob(f"{point}.{customer}.*")))
        self.faults += 1
        trap.unlink()
        return int(trap.suffix[1:])

    @asynccontextmanager
    async def crashed(self, point, subject="anyone"):
        """The block runs once a process has died at the armed trap. It is started again afterwards."""
        killed = await self.sprung(point, subject)
        yield
        await self.revive(killed)

    @asynccontextmanager
    async def frozen(self, point, subject="anyone"):
        """The block runs once a process has stopped at the armed trap. It goes on afterwards."""
        stopped, began = await self.sprung(point, subject), now_ms()
        yield
        os.kill(stopped, signal.SIGCONT)
        self.stalls.append((began, now_ms()))

    async def revive(self, pid):
        processes = (*self.system.workers, *self.system.bridges)
        await self.eventually(lambda: pid not in [process.pid for process in processes])
        await self.system.start(*(process for process in processes if not process.running))

    async def kill(self, part, seconds=0):
        """SIGKILL a worker, a bridge or a server, and start it again."""
        async with self.killed(part):
            await asyncio.sleep(seconds)

    @asynccontextmanager
    async def killed(self, part):
        began, self.faults = now_ms(), self.faults + 1
        part.kill()
        try:
            yield
        finally:
            await (self.system.start(part) if isinstance(part, ChildProcess) else asyncio.to_thread(part.start))
        if part is self.stack.mongo:
            self.stalls.append((began, now_ms()))

    async def restart(self, process):
        self.faults += 1
        await self.system.stop(process)
        await self.system.start(process)

    async def freeze(self, process, seconds):
        began, self.faults = now_ms(), self.faults + 1
        os.kill(process.pid, signal.SIGSTOP)
        await asyncio.sleep(seconds)
        os.kill(process.pid, signal.SIGCONT)
        if process in self.system.workers:
            self.stalls.append((began, now_ms()))

    async def stop_routers(self):
        (self.traps / NO_ROUTING).touch()
        self.faults += 1
        await asyncio.sleep(0.3)

    def start_routers(self):
        (self.traps / NO_ROUTING).unlink()

    def hold(self, path):
        """The target answers `path` only once the returned event is set."""
        release = asyncio.Event()

        async def answer(received):
            await release.wait()
            return {"ok": True}

        self.hook.answer(path, answer)
        return release


@asynccontextmanager
async def new_world(stack, folder, *, seed, workspace=None, without=None, skews=None):
    sandbox = InsistentSandbox()
    sandbox.limit(per_minute=0, per_hour=0)
    async with serve(sandbox) as url, target() as hook:
        # The suite's pace is far above a real company's allowance.
        wecom = sandbox.settings(url) | {"calls_per_minute": 10**6, "calls_per_hour": 10**7, "search_for": "10s"}
        default = {"wecom": wecom, "connections": {"hook": {"base_url": hook.url}}} | (workspace or {})
        # The suite starts hundreds of processes, and compiling the source anew would more than double each start.
        env = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPATH": str(_ROOT), "CHAOS_WITHOUT": without or ""}
        settings = {"workspaces": {"default": default}}
        async with running(stack, folder, workers=0, bridges=0, settings=settings, env=env) as system:

            def rigged(name, *arguments):
                command = [sys.executable, "-m", "tests.chaos.rigged", *arguments]
                skewed = system.env | {"CHAOS_SKEW": str((skews or {}).get(name, ""))}
                return ChildProcess(name, command, log_file=folder / f"{name}.log", env=skewed, cwd=folder)

            world = sandbox.world = World(system, sandbox, hook, seed)
            for n in range(2):
                system.bridge_urls.append(f"http://127.0.0.1:{(port := free_port())}")
                system.bridges.append(rigged(f"bridge{n}", "bridge", "--port", str(port)))
                system.workers.append(rigged(f"worker{n}", "worker"))
            loops = [asyncio.create_task(loop) for loop in (world.keep_tapping(), world.keep_hurrying_reads())]
            try:
                await system.start(*system.workers, *system.bridges)
                yield world
            finally:
                for loop in loops:
                    loop.cancel()
                await sandbox.close()
