"""How many MongoDB commands one event causes, by collection. MongoDB's own profiler counts them."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial

from adapters.mongo.connection import Mongo
from benchmarks.compared import Sample, run_flows, run_welcomes, scaled, warm_up
from benchmarks.contenders import Genjin
from benchmarks.load import new_keys

EVENTS = 20

_PROFILE_BYTES = 200 * 2**20


async def _commands(genjin: Genjin, work: Callable[[], Awaitable[None]]) -> Counter[str]:
    began = datetime.now(UTC)
    await work()
    profile = genjin.services.get(Mongo).database["system.profile"]
    spaces = [operation["ns"] async for operation in profile.find({"ts": {"$gte": began}}, ["ns"])]
    return Counter(space.partition(".genjin_")[2] for space in spaces if ".genjin_" in space)


async def _each(genjin: Genjin, one: Callable[[str], Awaitable[None]], count: int) -> dict[str, float]:
    """One event at a time, so that none shares a batch. What idle processes ask in as long is taken off."""

    async def work() -> None:
        for key in new_keys(count):
            await one(key)

    began = time.monotonic()
    busy = await _commands(genjin, work)
    idle = await _commands(genjin, partial(asyncio.sleep, time.monotonic() - began))
    return {name: each for name, total in sorted(busy.items()) if (each := round((total - idle[name]) / count, 1)) > 0}


async def reads(genjin: Genjin, scale: float) -> Sample:
    async def by_alias(key: str) -> None:
        await genjin.post("/v1/events", json={"type": "order.paid", "data": {"unionId": key}})

    figures: dict[str, float] = {}

    async def count(title: str, one: Callable[[str], Awaitable[None]]) -> None:
        found = await _each(genjin, one, scaled(EVENTS, scale))
        figures.update({f"{title}: `{name}`": commands for name, commands in found.items()})

    database = genjin.services.get(Mongo).database
    await database.create_collection("system.profile", capped=True, size=_PROFILE_BYTES)
    await database.command("profile", 2)
    await warm_up(genjin, run_flows)
    await count("A three-call flow that does not read `customer`", lambda key: run_flows(genjin, [key]))
    await warm_up(genjin, run_welcomes)
    await count("A welcome that does not read `customer`", lambda key: run_welcomes(genjin, [key]))
    await genjin.system.stop(*genjin.system.workers)
    await count("The bridge, for an event with `customerId`", lambda key: genjin.load.send(genjin.event(key)))
    await count("The bridge, for an event with only an alias", by_alias)
    return Sample(events=scaled(EVENTS, scale), figures=figures)
