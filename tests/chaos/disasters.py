"""Servers that fail over, fall silent, disagree about the time, lose their data or are restored."""

import asyncio
import json
import random
import shutil
from contextlib import suppress

import httpx
from pymongo import AsyncMongoClient

from adapters.clock import now_ms
from tests.chaos.judge import records
from tests.chaos.soak import customer, publish_journey
from tests.chaos.world import EMPLOYEE, call, text, wait

SKEWS = {"bridge0": 120, "worker0": 120, "worker1": -120}


async def customers_during(world, fault, *, count, seconds):
    """Customers arrive evenly, and the fault begins after a third of them."""

    async def arrive(number):
        await asyncio.sleep(seconds * number / count)
        await customer(world, f"c{number}", random.Random(number))

    async def strike():
        await asyncio.sleep(seconds / 3)
        began, world.faults = now_ms(), world.faults + 1
        await fault()
        world.stalls.append((began, now_ms()))

    await publish_journey(world)
    await asyncio.gather(strike(), *map(arrive, range(count)))


async def failover(world, sizes):
    """The primary dies with writes that no other member has. None of those may have been acknowledged."""

    async def fail_over():
        async with AsyncMongoClient(world.system.written["mongo_url"]) as client:
            port = int((await client.admin.command("hello"))["primary"].rpartition(":")[2])
            [primary] = [member for member in world.stack.members if member.port == port]
            secondaries = [member for member in world.stack.members if member is not primary]
            for member in secondaries:
                member.kill()
            await asyncio.sleep(3)
            primary.kill()
            await asyncio.gather(*(asyncio.to_thread(member.start) for member in secondaries))
            assert (await client.admin.command("hello"))["isWritablePrimary"]
            await asyncio.to_thread(primary.start)

    await customers_during(world, fail_over, count=90, seconds=9)


async def silent_connections(world, sizes):
    """A proxy stops forwarding on MongoDB's open connections. New ones work."""

    async def is_ready(expected):
        with suppress(httpx.TransportError):
            return (await world.system.http.get(f"{world.system.bridge_url}/readyz?for=events")).is_success == expected

    async def go_silent():
        world.stack.proxy.go_silent()
        await world.eventually(lambda: is_ready(False))
        await world.eventually(lambda: is_ready(True))
        await asyncio.sleep(10)

    await customers_during(world, go_silent, count=60, seconds=9)
    assert "store.unreachable" in world.system.logs() or "request.unavailable" in world.system.logs()


async def skewed_clocks(world, sizes):
    """One bridge is two minutes ahead and takes the triggers. One worker is as far ahead, and the other behind."""
    await world.publish("chase", {"id": "pause", "delay": "5s"}, text("chase"))
    await world.publish(
        "greet", {"id": "welcome", "action": "sendWelcome", "with": {"text": "welcome"}}, on="friend.added"
    )
    names, (ahead, right) = [f"c{n}" for n in range(20)], world.system.bridge_urls

    async def post(bridge, events):
        answer = await world.system.http.post(f"{bridge}/v1/events", json=events, headers=world.system.headers())
        assert answer.status_code == 202, answer.text
        world.events += len(events)

    await post(ahead, [world.trigger("chase", name) for name in names])
    await asyncio.sleep(1)
    await post(right, [world.event("chaos.void", name) for name in names])
    for name in names:
        world.expect("chase", name, "voided", never=("chase",))
        await world.sandbox.add_customer(EMPLOYEE, f"new-{name}")
        world.expect("greet", f"new-{name}", "completed", sends=("welcome",))
    world.faults += len(SKEWS)
    metrics = (await world.system.http.get(f"{ahead}/metrics")).text
    [skew] = [float(line.split()[1]) for line in metrics.splitlines() if line.startswith("genjin_clock_skew_seconds")]
    assert round(skew) == 120


async def recover(world):
    await world.eventually(lambda: all("genjin recover" in w.log_file.read_text() for w in world.system.workers))
    code, out, _ = await world.system.genjin("doctor")
    assert (code, "genjin recover" in out) == (1, True), out
    code, out, err = await world.system.genjin("recover", "--yes", "--json")
    assert code == 0, err
    return json.loads(out)


async def temporal_lost(world, sizes):
    """Temporal comes back empty. Nobody is cancelled, deadlines are kept, and a void that came meanwhile counts."""
    await world.publish(
        "nurture", text("first"), {"id": "pause", "delay": "25s"}, call("second"), wait(), call("third")
    )
    names = [f"c{n}" for n in range(30)]
    await world.send(*(world.trigger("nurture", name) for name in names))
    due = [(await world.until("nurture", name, step="pause"))["nextTimerAt"] for name in names]
    await world.eventually(lambda: len(world.sandbox.tasks()) == len(names))
    async with world.killed(world.stack.temporal):
        shutil.rmtree(world.stack.temporal.directory)
        for name in names[:10]:
            await world.void(name)
            world.expect("nurture", name, "voided", sends=("first",), never=("second",))
    await world.system.add_namespace(world.system.name)
    await world.start("nurture", "newcomer")
    assert (await recover(world))["relaunched"] == len(names)
    world.tapping |= {*names[10:], "newcomer"}
    for name, deadline in zip(names[10:], due[10:], strict=True):
        trace = (await world.until("nurture", name, step="wait"))["trace"]
        assert [line["until"] for line in trace if line["kind"] == "waiting" and line["step"] == "pause"] == [deadline]
    for name in (*names[10:], "newcomer"):
        await world.tell("chaos.next", name)
        world.expect("nurture", name, "completed", sends=("first", "second", "third"))


async def mongo_restored(world, sizes):
    """MongoDB goes back to a copy while Temporal goes on, and the producers send everything again."""
    await world.publish("offer", call("first"), wait(), text("offer"), wait("last"), call("done"), reenter="afterEnd")
    old, new = [f"old{n}" for n in range(12)], [f"new{n}" for n in range(12)]
    await world.send(*(world.trigger("offer", name) for name in old))
    for name in old:
        await world.until("offer", name, step="wait")
    await world.eventually(lambda: records(world, "inbox").count_documents({"queue": {"$exists": False}}))
    copy = await world.system.copy_database()

    # Since the copy: of each twelve, three wait on, three have an unsent task, three finished and three were voided.
    since = [world.trigger("offer", name) for name in new]
    for names in (old, new):
        since += [world.event("chaos.next", name) for name in (*names[3:9], *names[6:9])]
        since += [world.event("chaos.void", name) for name in names[9:]]
        world.tapping |= set(names[6:9])
    await world.send(*since)
    await world.chain("chain")
    await world.eventually(lambda: world.hook.at("/chain/last"))
    for names in (old, new):
        for name in names[6:]:
            await world.system.ended(world.instance("offer", name))
        for name in names[3:6]:
            await world.until("offer", name, step="last")
    await world.system.stop(*world.system.workers, *world.system.bridges)
    await world.system.restore_database(copy)
    world.faults += 1
    for worker in world.system.workers:
        worker.start()

    listed = {(send["customer"], send["step"]) for send in (await recover(world))["sentSinceCopy"]}
    assert {(name, "offer") for name in (*old[3:9], *new[3:9])} <= listed
    assert not {(name, "first") for name in old} & listed
    await world.system.start(*world.system.bridges)
    await world.send(*since)
    await world.chain("chain")
    for names in (old, new):
        for name in names[:3]:
            world.tapping.add(name)
            await world.send(world.event("chaos.next", name), world.event("chaos.next", name))
        for name in names[3:6]:
            await world.void(name)
            world.expect("offer", name, "voided", sends=("first", "offer"), never=("done",))
        for name in (*names[:3], *names[6:9]):
            world.expect("offer", name, "completed", sends=("first", "offer", "done"))
        for name in names[9:]:
            world.expect("offer", name, "voided", never=("offer",))
