"""Deletes what is past its retention. Nothing that a live instance or an open dead letter needs is touched."""

from collections.abc import AsyncIterator

from bson import Timestamp

from adapters.clock import now_ms
from adapters.mongo.connection import Document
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
# A failed job is a dead letter, and a redrive resumes it from its row and its ledger.
_NOT_A_DEAD_LETTER: Document = {"$nor": [{"kind": "job", "status": {"$in": ["failed", "expired"]}}]}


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
    await letters.delete_many({"status": "redriven", "at": {"$lt": traces_before}})

    async for refs in _due(instances, "ledger", ledger_before):
        # Marked first: an instance that has lost its ledger must never be retried.
        await instances.collection.update_many({"_id": {"$in": refs}, "purge": "ledger"}, {"$set": {"purged": True}})
        refs = await instances.collection.distinct("_id", {"_id": {"$in": refs}, "purged": True})
        if refs:
            await services.get(Ledger).collection.delete_many({"$or": [entries_of(ref) for ref in refs]})
        await instances.collection.update_many({"_id": {"$in": refs}}, {"$set": {"purge": "trace"}})
    async for refs in _due(instances, "trace", traces_before):
        await instances.traces.delete_many({"ref": {"$in": refs}})
        await instances.collection.delete_many({"_id": {"$in": refs}, "kind": "job"})
        # The rest of the row stays, so that `reenter: never` holds for good.
        stripped = dict.fromkeys(("purge", "trace", "spilled", "state", "trigger", "private"), "")
        await instances.collection.update_many({"_id": {"$in": refs}}, {"$unset": stripped})


async def _due(instances: Instances, part: str, before: int) -> AsyncIterator[list[str]]:
    query = {"purge": part, "endedAt": {"$lt": before}} | _NOT_A_DEAD_LETTER
    while page := await instances.collection.find(query, {"_id": True}, limit=_PAGE).to_list(None):
        yield [row["_id"] for row in page]
