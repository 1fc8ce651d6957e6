"""Servers that die, and deployments."""

import asyncio
import os
import signal
from functools import partial

from pymongo import MongoClient, WriteConcern

from adapters.mongo.instances import Instances
from tests.chaos.judge import records
from tests.chaos.races import exclusive
from tests.chaos.world import CREATE, CRM_WORKSPACE, call, text, wait

CAP = {"message_cap": {"count": 3, "per": "7d"}}
_CONTENDERS = 20
_KILLS, _WRITES = 20, 20


async def contenders(world, sizes):
    """Twenty flows want one group, and twenty more the three messages under one cap, while MongoDB is killed."""
    for n in range(_CONTENDERS):
        await world.publish(f"rank{n}", wait(), call(f"won{n}"), **exclusive(n))
        await world.publish(f"capped{n}", text(f"offer{n}"), wait())
    names = [f"c{n}" for n in range(3)]
    triggers = [
        world.trigger(f"{kind}{n}", f"{kind}-{name}")
        for kind in ("rank", "capped")
        for n in range(_CONTENDERS)
        for name in names
    ]
    world.random.shuffle(triggers)
    sending = asyncio.gather(*map(world.send, triggers))
    await world.eventually(world.sandbox.tasks)
    await world.kill(world.stack.mongo)
    await sending

    async def all_at_rest():
        moving = await records(world, "instances").count_documents({"open": True, "resting": {"$ne": True}})
        return not moving and not await records(world, "inbox").count_documents({"queue": {"$exists": True}})

    await world.eventually(all_at_rest)
    for name in names:
        await world.eventually(lambda name=name: len(world.sandbox.tasks(f"capped-{name}")) >= 3)
        await world.tell("chaos.next", f"rank-{name}")
        *losers, winner = (f"won{n}" for n in range(_CONTENDERS))
        world.expect(f"rank{_CONTENDERS - 1}", f"rank-{name}", "completed", sends=(winner,), never=tuple(losers))
    for name in names:
        await world.void(f"capped-{name}")
        assert len(world.sandbox.tasks(f"capped-{name}")) == 3


async def killed_after_answering(world, sizes):
    """MongoDB is killed within microseconds of acknowledging a write. Only a blocking client is quick enough."""
    # What genjin asks of a write depends on the kind of server, which its client knows only while connected.
    await (inbox := records(world, "inbox")).find_one()
    concern, mongo = WriteConcern(**inbox.write_concern.document), world.stack.mongo
    await world.system.stop(*world.system.workers, *world.system.bridges)
    for kills in range(_KILLS + 1):
        with MongoClient(world.system.written["mongo_url"]) as client:
            probes, pid = client.get_database().get_collection("probes", write_concern=concern), mongo.pid
            assert probes.count_documents({}) == kills * _WRITES
            if kills < _KILLS:
                for _ in range(_WRITES):
                    probes.insert_one({})
                os.kill(pid, signal.SIGKILL)
                await world.kill(mongo)
    await world.system.start(*world.system.workers, *world.system.bridges)


async def lost_claim(world, sizes):
    """The claim to a repeatable call is not journaled, so MongoDB may come back without it. Its result still counts."""
    release = world.hold("/chain/last")
    await world.chain("chain")
    [received] = await world.eventually(lambda: world.hook.at("/chain/last"))
    entry = {"_id": received.headers["idempotency-key"]}
    assert (await records(world, "ledger").delete_one(entry)).deleted_count == 1
    world.faults += 1
    release.set()

    async def recorded():
        return await records(world, "ledger").count_documents(entry | {"state": "accepted", "workspace": CRM_WORKSPACE})

    await world.eventually(recorded)


async def stopped_without_temporal(world, sizes):
    """SIGTERM ends a worker and a bridge although Temporal is away, and the send under way is still recorded."""
    await world.publish("offer", text("offer"), call("after"))
    world.sandbox.inject(CREATE, delay=3)
    world.tapping |= {"during", "before"}
    await world.start("offer", "before")
    await world.eventually(world.sandbox.tasks)
    processes = [*world.system.workers, world.system.bridges[0]]
    async with world.killed(world.stack.temporal):
        for process in processes:
            os.kill(process.pid, signal.SIGTERM)
            world.faults += 1
        await world.start("offer", "during")
        await world.eventually(lambda: not any(process.running for process in processes))
    assert await records(world, "ledger").count_documents({"step": "offer", "state": "accepted"}) == 1
    await world.system.start(*processes)
    for name in ("before", "during"):
        world.expect("offer", name, "completed", sends=("offer", "after"))


async def rolling_restart(world, sizes):
    """Waiting instances outlive every process, and keep the version that they started on."""
    await world.publish("deploy", wait(), call("old"))
    names = [f"c{n}" for n in range(sizes.waiting)]
    for start in range(0, len(names), 500):
        await world.send(*(world.trigger("deploy", name) for name in names[start : start + 500]))
    rows = world.system.services.get(Instances).collection

    async def waiting(least):
        await asyncio.sleep(0.25)
        return await rows.count_documents({"step": "wait"}) >= least

    for tenths in range(1, 11):
        await world.eventually(partial(waiting, len(names) * tenths // 10))
    for worker, bridge in zip(world.system.workers, world.system.bridges, strict=True):
        await asyncio.gather(world.restart(worker), world.restart(bridge), world.publish("deploy", wait(), call("new")))
    await world.start("deploy", "newcomer")
    for start in range(0, len(names), 500):
        await world.send(*(world.event("chaos.next", name) for name in names[start : start + 500]))
    await world.tell("chaos.next", "newcomer")
    world.expect("deploy", "newcomer", "completed", sends=("new",), never=("old",))
    for name in names:
        world.expect("deploy", name, "completed", sends=("old",), never=("new",))
