"""Compares what was acknowledged with what the sandbox, the webhook target and the CRM received."""

import asyncio
import json
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import aio_pika

from adapters.mongo.connection import Mongo
from adapters.mongo.filters import InstanceFilter
from engine.reports.instances import list_instances
from genjin.identity import ref_of
from tests.chaos.rigged import OVER_THE_CAP
from tests.chaos.world import PATIENCE_S

KINDS = ("lost", "sent twice", "sent after a void", "not withdrawn", "stranded", "wrong")
# From the last check to the far side, on a busy machine, stalls aside.
IN_FLIGHT_MS = 2000
_MESSAGES = ("sendText", "sendWelcome")


@dataclass
class Verdict:
    violations: dict[str, list[str]] = field(default_factory=lambda: {kind: [] for kind in KINDS})
    figures: list[str] = field(default_factory=list)
    events: int = 0
    faults: int = 0
    messages: int = 0
    calls: int = 0
    unknown: int = 0
    late_welcomes: int = 0
    in_flight: int = 0
    """Sends that arrived after their void's acknowledgement, and whose last check can have come before it."""

    @property
    def found(self):
        return [f"{kind}: {what}" for kind, cases in self.violations.items() for what in cases]

    def add(self, kind, what):
        self.violations[kind].append(what)


@dataclass(frozen=True)
class Send:
    customer: str
    step: str
    at: int
    identity: str
    """Repeats of an HTTP call under one key share this."""
    is_message: bool = True


def _sends_by_task(world):
    """A task that replaces one which was cancelled unsent is the same send. Any other second task is a repeat."""
    latest = {}
    for task in world.sandbox.tasks():
        for to in task["holders"]:
            earlier, identity = latest.get((to, task["text"]), ({}, None))
            was_stopped = earlier.get("status") == "cancelled" or earlier.get("msgid") in world.tapped_unseen
            identity = identity if was_stopped and earlier["cancelledAt"] <= task["at"] else task["msgid"]
            latest[to, task["text"]] = task, identity
            yield Send(to, task["text"], task["at"], identity)


def sends(world):
    tasks = list(_sends_by_task(world))
    received = enumerate(world.sandbox.received())
    welcomes = [Send(m["to"], "welcome", m["at"], str(n)) for n, m in received if m["via"] == "welcome"]
    calls = [
        Send(*call.path[1:].split("/"), int(call.time * 1000), call.headers["idempotency-key"], is_message=False)
        for call in world.hook.calls
    ]
    return tasks + welcomes + calls


def records(world, name):
    return world.system.services.get(Mongo).own(name)


async def unfinished(world):
    """Whatever still waits for somebody: nothing, once every scenario's customer has been seen to an end."""
    left = []
    for name, query, shown in (
        ("instances", {"open": True}, ("id", "status", "step", "queue")),
        ("inbox", {"queue": {"$exists": True}}, ("type", "customer", "tries")),
        ("tasks", {"queue": {"$exists": True}}, ("state", "msgid", "tries")),
        ("ledger", {"$or": [{"leaseUntil": {"$gt": 0}}, {"withdrawAt": {"$gt": 0}}]}, ("step", "state")),
    ):
        left += [f"{name} {found}" async for found in records(world, name).find(query, dict.fromkeys(shown, True))]
    if not left:
        runs = (await world.system.temporal()).list_workflows("ExecutionStatus = 'Running'")
        left = [f"the workflow {run.id}" async for run in runs]
    return left + [f"the chain {name}" for name in set(world.chains) - await _reported(world)]


async def _reported(world):
    if set(world.chains) - world.reported:
        async with await aio_pika.connect(world.stack.amqp_url) as connection:
            queue = await (await connection.channel()).declare_queue(world.results_queue, durable=True)
            while message := await queue.get(no_ack=True, fail=False):
                if not (data := json.loads(message.body)["data"])["isError"]:
                    world.reported.add(data["chain"])
    return world.reported


async def settle(world):
    """Wait for as long as the backlog shrinks, and return what is left of it."""
    fewest, deadline = float("inf"), 0
    while left := await unfinished(world):
        if len(left) < fewest:
            fewest, deadline = len(left), time.monotonic() + PATIENCE_S
        elif time.monotonic() > deadline:
            break
        await asyncio.sleep(0.5 if len(left) < 100 else 2)
    return left


async def judge(world, *, patiently=True):
    verdict = Verdict(figures=world.figures)
    if patiently:
        verdict.violations["stranded"] = await settle(world)
    verdict.events, verdict.faults = world.events, world.faults
    rows = await records(world, "instances").find({"kind": "flow"}, {"trace": False}, sort=[("entry", 1)]).to_list(None)
    customer_of = {row["_id"]: row.get("customer") for row in rows}
    entries = await records(world, "ledger").find({}, {"outcome": False, "arguments": False}).to_list(None)
    ledger = {(customer_of.get(ref_of(entry["_id"])), entry["step"]): entry for entry in entries}
    received = defaultdict(set)
    for send in (every := sends(world)):
        received[send.customer, send.step].add(send.identity)
        _judge_timing(world, send, ledger.get((send.customer, send.step)), verdict)
    verdict.messages = sum(send.is_message for send in every)
    verdict.calls = len(every) - verdict.messages
    verdict.violations["sent twice"] = [f"{step} to {to}" for (to, step), ids in received.items() if len(ids) > 1]
    verdict.unknown = sum(entry["state"] == "unknown" and entry["action"] in _MESSAGES for entry in entries)
    listed = await list_instances(world.system.services, "default", InstanceFilter(unknown=True), limit=10_000)
    refs = {row["_id"] for row in rows if row["id"] in {item.id for item in listed.items}}
    in_doubt = {key for key, e in ledger.items() if e["state"] == "unknown" and ref_of(e["_id"]) in refs}
    latest = {row["id"]: row for row in rows}
    for instance, expected in world.expected.items():
        _judge_instance(instance, expected, latest.get(instance), received, in_doubt, verdict)
    verdict.violations["not withdrawn"] = [
        f"{task['text']} to {list(task['holders'])}" for task in world.sandbox.tasks() if task["status"] == "waiting"
    ]
    await _judge_statuses(world, verdict)
    await _judge_chains(world, received, verdict)
    async for letter in records(world, "dead_letters").find({"reason": {"$not": {"$regex": "over the limit"}}}):
        verdict.add("wrong", f"a dead letter: {letter['reason']}")
    if OVER_THE_CAP in world.system.logs():
        verdict.add("wrong", f"a process went {OVER_THE_CAP}")
    for process in (*world.system.workers, *world.system.bridges):
        if not process.running:
            verdict.add("wrong", f"{process.name} ended by itself")
    return verdict


def _judge_timing(world, send, entry, verdict):
    voided_at = world.voided_at.get(send.customer)
    if voided_at is None or send.at <= voided_at:
        return
    stalled = sum(max(0, min(end, send.at) - max(start, voided_at)) for start, end in world.stalls)
    # The check follows the claim, so a claim made after the void proves that the check came after it too.
    claimed_after = entry is not None and voided_at < entry["claimedAt"] <= send.at
    if send.customer in world.exact or claimed_after or send.at - voided_at - stalled > IN_FLIGHT_MS:
        verdict.add("sent after a void", f"{send.step} to {send.customer}, {send.at - voided_at} ms after")
    else:
        verdict.in_flight += 1


def _judge_instance(instance, expected, row, received, in_doubt, verdict):
    if row is None:
        verdict.add("lost", f"{instance} never started")
        return
    ctx = json.loads(row["state"])["ctx"] if "state" in row else {}
    if row["status"] != expected.status:
        verdict.add("lost", f"{instance} is {row['status']} at {row.get('step')} ({row.get('reason')})")
    elif (found := {name: ctx.get(name) for name in expected.ctx}) != expected.ctx:
        verdict.add("lost", f"{instance} has {found}, not {expected.ctx}")
    welcome = (ctx.get("welcome") or {}).get("reason")
    verdict.late_welcomes += welcome == "tooLate"
    verdict.unknown += welcome == "unknown"
    for step in expected.sends:
        accounted_for = (expected.customer, step) in in_doubt or (
            step == "welcome" and welcome in ("tooLate", "unknown")
        )
        if (expected.customer, step) not in received and not accounted_for:
            verdict.add("lost", f"{step} to {expected.customer}")
    for step in expected.never:
        if (expected.customer, step) in received:
            verdict.add("wrong", f"{step} went to {expected.customer}")


async def _judge_statuses(world, verdict):
    """What genjin says of each message in a task must be what happened on the customer's phone."""
    arrivals = [message for message in world.sandbox.received() if message["via"] == "task"]
    arrived = Counter((message["to"], message["text"]) for message in arrivals)
    unseen = {(message["to"], message["text"]) for message in arrivals if message["msgid"] in world.tapped_unseen}
    verdict.violations["sent twice"] += [f"{step} reached {to}" for (to, step), times in arrived.items() if times > 1]
    said = defaultdict(list)
    async for message in records(world, "messages").find({"step": {"$ne": "welcome"}}):
        said[message["customer"], message["step"]].append(message["status"])
    for (to, step), statuses in said.items():
        is_true = "unknown" in statuses or ("delivered" in statuses) == ((to, step) in arrived)
        if "waiting" in statuses or not (is_true or (to, step) in unseen):
            verdict.add("wrong", f"{step} to {to} is listed as {statuses}, and arrived {arrived[to, step]} times")
    for expected in world.expected.values():
        for step, status in expected.messages.items():
            if (found := said.get((expected.customer, step))) != [status]:
                verdict.add("lost", f"{step} to {expected.customer} is listed as {found}, not as {status}")


async def _judge_chains(world, received, verdict):
    leads = Counter([lead["title"] async for lead in world.system.services.get(Mongo).database["leads"].find()])
    for name in world.chains:
        if not (leads[name] and (name, "first") in received and (name, "last") in received):
            verdict.add("lost", f"a link of the chain {name}")
        if leads[name] > 1:
            verdict.add("sent twice", f"the object of {name}")
