"""Customers and CRM jobs at a steady pace, through a seeded series of faults that may overlap."""

import asyncio
import random
from collections import defaultdict
from contextlib import suppress

from pymongo.errors import PyMongoError

from tests.chaos.judge import records
from tests.chaos.world import COUNTING, CREATE, EMPLOYEE, call, text, wait

_ROUND_S = 2.5
_MOST_WAITING = 600
_EVENTS_A_CUSTOMER = 5
_CHAINS_A_CUSTOMER = 0.15
# How many of every hundred faults are of each kind.
MIX = {
    "kill a worker": 26,
    "freeze a worker": 8,
    "restart a worker": 8,
    "kill a bridge": 18,
    "freeze a bridge": 5,
    "kill MongoDB": 7,
    "kill Temporal": 5,
    "kill RabbitMQ": 3,
    "lose WeCom's answers": 8,
    "delay WeCom's answers": 4,
    "refuse at WeCom": 4,
    "expire the tokens": 4,
}


async def publish_journey(world, *, batch=False):
    await world.publish(
        "journey",
        {"id": "welcome", "action": "sendWelcome", "with": {"text": "welcome"}, "saveAs": "welcome"},
        call("joined"),
        {"id": "pause", "delay": "1s"},
        text("offer", onError="wait"),
        wait(),
        call("answered"),
        on="friend.added",
        batch=batch,
        **COUNTING,
    )


async def customer(world, name, dice):
    """Added, three notes, and then an answer or a void."""
    leaves, notes = dice.random() < 0.35, _EVENTS_A_CUSTOMER - 2
    if dice.random() < 0.05:
        world.hook.answer(f"/{name}/joined", 503, 200)
    await world.sandbox.add_customer(EMPLOYEE, name, times=2 if dice.random() < 0.05 else 1)
    await asyncio.sleep(dice.uniform(0, 1))
    await world.send(*(world.event("chaos.note", name) for _ in range(notes)))
    await asyncio.sleep(dice.uniform(0, 1.5))
    if leaves:
        await world.void(name, exact=False, by_callback=dice.random() < 0.5)
        world.expect("journey", name, "voided", ctx={"notes": notes})
        return
    answer = world.event("chaos.next", name)
    await (world.enqueue(answer) if dice.random() < 0.5 else world.send(answer))
    world.expect("journey", name, "completed", sends=("welcome", "joined", "offer", "answered"), ctx={"notes": notes})
    world.tapping.add(name)


def fault(world, kind, dice):
    """The part that it strikes, and the blow."""
    worker, bridge = dice.choice(world.system.workers), dice.choice(world.system.bridges)
    stack, seconds = world.stack, dice.uniform(0, 1.5)

    async def spoil(**how):
        world.faults += 1
        world.sandbox.inject(CREATE, **how) if how else world.sandbox.expire_tokens()

    return {
        "kill a worker": (worker, lambda: world.kill(worker, seconds)),
        "freeze a worker": (worker, lambda: world.freeze(worker, 3 + 6 * seconds)),
        "restart a worker": (worker, lambda: world.restart(worker)),
        "kill a bridge": (bridge, lambda: world.kill(bridge, seconds)),
        "freeze a bridge": (bridge, lambda: world.freeze(bridge, 2 + 3 * seconds)),
        "kill MongoDB": (stack.mongo, lambda: world.kill(stack.mongo, seconds)),
        "kill Temporal": (stack.temporal, lambda: world.kill(stack.temporal, seconds)),
        "kill RabbitMQ": (stack.rabbit, lambda: world.kill(stack.rabbit, seconds)),
        "lose WeCom's answers": (None, lambda: spoil(lose=True, times=3)),
        "delay WeCom's answers": (None, lambda: spoil(delay=4, times=3)),
        "refuse at WeCom": (None, lambda: spoil(errcode=45033, times=3)),
        "expire the tokens": (None, spoil),
    }[kind]


async def _backlog_is_bounded(world):
    """A slow machine gets the same load over a longer time, instead of a backlog that no fault then falls on."""
    for _ in range(20):
        with suppress(PyMongoError):
            rows = await records(world, "instances").count_documents({"open": True})
            if rows + await records(world, "inbox").count_documents({"queue": {"$exists": True}}) < _MOST_WAITING:
                return
        await asyncio.sleep(0.5)


async def under_load(world, kinds, events, *, batch=False):
    """Each fault has a round of its own share of the events, so that none falls on an idle system."""
    dice, busy = world.random, defaultdict(asyncio.Lock)
    await publish_journey(world, batch=batch)
    await world.chain("chain0")
    if "kill RabbitMQ" in kinds[:4]:
        # RabbitMQ loses a quorum queue that is killed in its first seconds.
        await asyncio.sleep(8)
    each_round = -(-events // (len(kinds) * _EVENTS_A_CUSTOMER))

    async def after(seconds, work):
        await asyncio.sleep(seconds)
        await work

    async def strike(part, blow):
        try:
            await blow()
        finally:
            busy[part].release()

    async with asyncio.TaskGroup() as tasks:
        for turn, kind in enumerate(kinds):
            part, blow = fault(world, kind, dice)
            await _backlog_is_bounded(world)
            await busy[part].acquire()
            tasks.create_task(after(dice.uniform(0.5, 1) * _ROUND_S, strike(part, blow)))
            for n in range(each_round):
                name, at = f"{turn}x{n}", dice.uniform(0, _ROUND_S)
                tasks.create_task(after(at, customer(world, f"c{name}", random.Random(dice.random()))))
                if dice.random() < _CHAINS_A_CUSTOMER:
                    tasks.create_task(after(at, world.chain(f"chain{name}")))
            await asyncio.sleep(_ROUND_S)


async def soak(world, sizes):
    deck = [kind for kind, count in MIX.items() for _ in range(count)]
    kinds = world.random.sample(deck * -(-sizes.faults // len(deck)), sizes.faults)
    await under_load(world, kinds, sizes.events)


async def batch_soak(world, sizes):
    """Every kind of fault once, while a third of the customers leave batches that are being made or replaced."""
    await under_load(world, world.random.sample(list(MIX), len(MIX)), 600, batch=True)
