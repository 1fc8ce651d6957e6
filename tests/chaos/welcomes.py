"""Welcomes that go out ahead of their workflows."""

import asyncio
from collections import Counter

from adapters.wecom.api import WELCOME
from tests.chaos.world import EMPLOYEE, call

_FLOOD = 140
"""Over what one router takes at a time."""


async def _add_unrouted(world, staying, leaving):
    """Those who leave have done so before any worker has seen them come."""
    welcome = {"id": "welcome", "action": "sendWelcome", "with": {"text": "${{ trigger.customerId }}"}}
    await world.publish("greet", welcome | {"saveAs": "welcome"}, call("after"), on="friend.added")
    await world.stop_routers()
    await asyncio.gather(*(world.sandbox.add_customer(EMPLOYEE, name) for name in (*leaving, *staying)))
    for name in leaving:
        await world.void(name)
        world.expect("greet", name, "voided", never=("welcome", "after"))
    for name in staying:
        world.expect("greet", name, "completed", sends=("welcome", "after"), ctx={"welcome": {"sent": True}})


def _asked_to_welcome(world):
    """WeCom refuses a used code, so a repeat shows only among the calls."""
    return Counter(made["body"]["text"]["content"] for made in world.sandbox.calls(WELCOME))


async def _welcome_lines(world, names):
    shown = [await world.until("greet", name, status="completed") for name in names]
    return [next(line for line in each["trace"] if line.get("outcome") == "accepted") for each in shown]


async def in_a_flood(world, sizes):
    staying = [f"c{number}" for number in range(_FLOOD)]
    await _add_unrouted(world, staying, ["left0", "left1"])
    world.sandbox.inject(WELCOME, errcode=-1, containing="'c7'")
    world.start_routers()
    lines = await _welcome_lines(world, staying)
    assert _asked_to_welcome(world) == Counter([*staying, "c7"])
    assert any("doneAt" in line["result"] for line in lines)


async def without_temporal(world, sizes):
    staying = [f"c{number}" for number in range(10)]
    await _add_unrouted(world, staying, ["left"])
    async with world.killed(world.stack.temporal):
        world.start_routers()
        await world.eventually(lambda: len(world.sandbox.received()) == len(staying))
        # A welcome that is found done within a second gets no `doneAt`.
        await asyncio.sleep(1)
    lines = await _welcome_lines(world, staying)
    assert _asked_to_welcome(world) == Counter(staying)
    assert all("doneAt" in line["result"] for line in lines)
