"""The rows that compare genjin with itself: small with large."""

import secrets
import time
from collections.abc import AsyncIterator, Callable

import psutil
from bson import Timestamp

from adapters.clock import now_ms
from adapters.mongo.connection import Collection, Document, Mongo
from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Ledger
from benchmarks.compared import Sample, flows, reach, scaled
from benchmarks.contenders import Genjin, call_step
from benchmarks.cpu import Meter, settle
from benchmarks.load import new_keys

SMALL, LARGE = "small", "large"

SLEEPING, VOIDED = 2000, 200
INSTANCES, EVENTS, OTHER_FLOWS = 2000, 5000, 20
GROWTH = 10

Samples = AsyncIterator[tuple[str, str, Sample]]
"""Each with its row and condition."""


async def memory(genjin: Genjin, scale: float, rounds: int) -> Samples:
    """Also what a flow run, and a void of one sleeper, cost beside that many live instances."""
    await genjin.publish({"sleep": ("trial.began", [{"delay": "3d"}, call_step(genjin.sink.url, 0)])})
    rows, began, sleepers = genjin.services.get(Instances).collection, time.time(), list[str]()
    asleep = {"flow": "sleep", "open": True, "queue": {"$exists": False}, "nextTimerAt": {"$gt": now_ms()}}
    voided = scaled(VOIDED, scale)
    for name, least in ((SMALL, scaled(SLEEPING, scale)), (LARGE, GROWTH * scaled(SLEEPING, scale))):
        size = least + rounds * voided
        added, meter = new_keys(size - len(sleepers)), Meter(genjin.pids)
        await genjin.load.flood(genjin.event(key, "trial.began") for key in added)
        await reach(lambda: rows.count_documents(asleep), size, "sleeping instances", poll=2)
        await reach(lambda: genjin.count(began, "Running"), size, "running workflows", poll=1)
        await settle(genjin.pids)
        sleepers, cpu = sleepers + added, meter.ms_each(len(added))
        for _ in range(rounds):
            yield "beside", name, await flows(genjin, scale)
            # The oldest have left the worker's cache, so each is replayed.
            yield "voids", name, await _void(genjin, sleepers[:voided])
            del sleepers[:voided]
        megabytes = psutil.Process(genjin.pids["worker"]).memory_info().rss / 10**6
        yield "memory", name, Sample(events=least, value=megabytes, cpu_ms=cpu, note=f"{len(sleepers):,} sleeping")


async def _void(genjin: Genjin, keys: list[str]) -> Sample:
    rows, meter, began = genjin.services.get(Instances).collection, Meter(genjin.pids), time.time()
    ended = {"id": {"$in": [f"default:sleep:{key}" for key in keys]}, "status": "voided", "open": None}
    await genjin.load.flood(genjin.event(key, "deal.won") for key in keys)
    await reach(lambda: rows.count_documents(ended), len(keys), "voided instances")
    seconds = time.time() - began
    await settle(genjin.pids)
    return Sample(events=len(keys), value=len(keys) / seconds, cpu_ms=meter.ms_each(len(keys)))


async def _fill(collection: Collection, size: int, copy: Callable[[Document], Document]) -> None:
    original, missing = await collection.find_one(), size - await collection.count_documents({})
    assert original, f"{collection.name} has nothing to copy"
    for done in range(0, missing, 5000):
        await collection.insert_many([original | copy(original) for _ in range(min(5000, missing - done))])


def _another_instance(row: Document) -> Document:
    customer = f"wm{secrets.token_hex(15)}"
    return {"_id": secrets.token_hex(10), "id": f"default:{row['flow']}:{customer}", "customer": customer}


def _another_event(event: Document) -> Document:
    names = {name: secrets.token_hex(16) for name in ("_id", "id", "customer")}
    return names | {"position": Timestamp(0, 0), "tokens": [secrets.randbits(60) for _ in event["tokens"]]}


def _another_effect(entry: Document) -> Document:
    return {"_id": f"{secrets.token_hex(10)}-{entry['_id'].partition('-')[2]}"}


async def growth(genjin: Genjin, scale: float, rounds: int) -> Samples:
    """The copied instances have ended: the reconciler would start a workflow for an open one."""
    await flows(genjin, scale / 10)
    services, published = genjin.services, 0
    for name, times in ((SMALL, 1), (LARGE, GROWTH)):
        instances, events, others = (times * scaled(size, scale) for size in (INSTANCES, EVENTS, OTHER_FLOWS))
        steps = [call_step(genjin.sink.url, "other")]
        await genjin.publish({f"other{n}": (f"other.kind{n}", steps) for n in range(published, others)})
        published = others
        await _fill(services.get(Instances).collection, instances, _another_instance)
        await _fill(services.get(Ledger).collection, 3 * instances, _another_effect)
        await _fill(services.get(Inbox).collection, events, _another_event)
        # Or the checkpoint of all this would fall inside a timing.
        await services.get(Mongo).database.client.admin.command("fsync")
        # The worker reads the new flows once, on its next event.
        await flows(genjin, scale / 10)
        note = f"from {instances:,} ended instances, {events:,} stored events and {others:,} other flows"
        for _ in range(rounds):
            run = await flows(genjin, scale)
            yield "growth", name, Sample(events=run.events, value=run.value, cpu_ms=run.cpu_ms, note=note)
