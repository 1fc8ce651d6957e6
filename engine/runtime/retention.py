"""Deletes what is past its retention. Nothing that a live instance or an open dead letter needs is touched."""

from collections.abc import AsyncIterator

from bson import Timestamp

from adapters.clock import now_ms
from adapters.mongo.connection import Collection
from adapters.mongo.dead_letters import DeadLetters
from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Ledger, entries_of
from adapters.mongo.turns import Turns
from adapters.mongo.verdicts import Verdicts
from adapters.services import Services
from genjin.durations import MINUTE, parse_duration

EVERY = 10 * MINUTE
_PAGE = 500


async def purge_in_turn(services: Services) -> None:
    if await services.get(Turns).take("retention", EVERY) is not None:
        await purge(services, now_ms())


async def purge(services: Services, now: int) -> None:
    retention = services.settings.retention
    inbox_before, traces_before = now - parse_duration(retention.inbox), now - parse_duration(retention.traces)
    ledger_before = max(now - parse_duration(retention.ledger), traces_before)
    instances, letters = services.get(Instances), services.get(DeadLetters).collection

    parked = await letters.distinct("_id", {"kind": "event", "status": "open"})
    routed = {"position": {"$lt": Timestamp(max(0, inbox_before // 1000), 1)}, "queue": {"$exists": False}}
    await services.get(Inbox).collection.delete_many(routed | {"_id": {"$nin": parked}})
    await services.get(Verdicts).collection.delete_many({"at": {"$lt": inbox_before}})
    await letters.delete_many({"status": {"$ne": "open"}, "at": {"$lt": traces_before}})

    async for refs in _due(instances, letters, "ledger", ledger_before):
        # Marked first: an instance that has lost its ledger must never be retried.
        not_retried_since = {"_id": {"$in": refs}, "purge": "ledger", "endedAt": {"$lt": ledger_before}}
        await instances.collection.update_many(not_retried_since, {"$set": {"purged": True}})
        refs = await instances.collection.distinct("_id", {"_id": {"$in": refs}, "purged": True})
        if refs:
            await services.get(Ledger).collection.delete_many({"$or": [entries_of(ref) for ref in refs]})
        await instances.collection.update_many({"_id": {"$in": refs}}, {"$set": {"purge": "trace"}})
    async for refs in _due(instances, letters, "trace", traces_before):
        await instances.traces.delete_many({"ref": {"$in": refs}})
        await instances.collection.delete_many({"_id": {"$in": refs}, "kind": "job"})
        # The rest of the row stays, so that `reenter: never` holds for good.
        stripped = dict.fromkeys(("purge", "trace", "spilled", "state", "trigger", "private"), "")
        await instances.collection.update_many({"_id": {"$in": refs}}, {"$unset": stripped})


async def _due(instances: Instances, letters: Collection, part: str, before: int) -> AsyncIterator[list[str]]:
    found = instances.collection.find({"purge": part, "endedAt": {"$lt": before}}, {"_id": True}, batch_size=_PAGE)
    while refs := [row["_id"] for row in await found.to_list(_PAGE)]:
        # A redrive resumes a failed job from its row and its ledger.
        waiting = set(await letters.distinct("_id", {"_id": {"$in": refs}, "status": "open"}))
        if due := [ref for ref in refs if ref not in waiting]:
            yield due
