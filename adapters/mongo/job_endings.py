"""Finds the jobs that ended without completing, since such a job may not have published its result.

It keeps these fields in a job's record, which is how they share the record's retention:

    result.checkedAs  The status at which the job last proved to owe nothing. A redriven job can end in another.
    result.due        No worker takes the job before this time.
    result.failures   How often its result could not be published.
    result.error      What its handler is told: an error, or null for a success.
"""

from dataclasses import dataclass

from pymongo import IndexModel

from adapters.clock import now_ms
from adapters.mongo.connection import Document, Mongo, long_operation
from adapters.mongo.leases import LEASE
from adapters.mongo.record import Record
from adapters.services import Service, Services
from genjin.jsondata import JsonObject

_STATUSES = ["cancelled", "failed", "expired"]
_ENDED_EARLY: Document = {"kind": "job", "status": {"$in": _STATUSES}}


def _unchecked(**more: object) -> Document:
    return {"$or": [{"kind": "job", "status": each, "result.checkedAs": {"$ne": each}, **more} for each in _STATUSES]}


def _due() -> Document:
    return _unchecked(**{"result.due": {"$not": {"$gt": now_ms()}}})


@dataclass(frozen=True, slots=True)
class EndedJob:
    record: Record
    failures: int


class JobEndings(Service):
    INDEXES = (IndexModel(["status", "result.checkedAs", "result.due"], partialFilterExpression=_ENDED_EARLY),)

    def __init__(self, services: Services) -> None:
        self.collection = services.get(Mongo).own("instances")
        self._unjournaled = services.get(Mongo).own("instances", journaled=False)

    async def make_indexes(self) -> None:
        with long_operation():
            await self.collection.create_indexes(list(self.INDEXES))

    async def due(self, limit: int) -> list[str]:
        return [found["_id"] async for found in self.collection.find(_due(), ["_id"], limit=limit)]

    async def count_unchecked(self) -> int:
        return await self.collection.count_documents(_unchecked())

    async def count_unpublished(self) -> int:
        return await self.collection.count_documents(_unchecked(**{"result.failures": {"$gt": 0}}))

    async def take(self, ref: str) -> EndedJob | None:
        """Lease the job, or return None if another worker has. Journaling the lease makes the ending durable."""
        lease = {"$set": {"result.due": now_ms() + LEASE}}
        found = await self.collection.find_one_and_update({"_id": ref, **_due()}, lease, {"trace": False})
        return EndedJob(Record.model_validate(found), found.get("result", {}).get("failures", 0)) if found else None

    async def postpone(self, ref: str, until: int, *, failures: int) -> None:
        await self._unjournaled.update_one({"_id": ref}, {"$set": {"result.due": until, "result.failures": failures}})

    async def mark_checked(self, record: Record) -> None:
        change = {"$set": {"result.checkedAs": record.status}, "$unset": {"result.due": "", "result.failures": ""}}
        await self._unjournaled.update_one({"_id": record.ref}, change)

    async def decide(self, ref: str, error: JsonObject | None) -> JsonObject | None:
        """Propose a job's result, which is an error or else a success, and return the one to publish.

        The first stays, because it may have been published. Only a redrive's success replaces an earlier error.
        """
        replaceable = {"result.error": {"$exists": False}} if error else {"result.error.code": {"$ne": "cancelled"}}
        proposed = await self.collection.update_one({"_id": ref, **replaceable}, {"$set": {"result.error": error}})
        earlier = None if proposed.matched_count else await self.collection.find_one({"_id": ref}, ["result.error"])
        decided: JsonObject | None = earlier["result"]["error"] if earlier else error
        return decided

    async def excuse_format_1(self) -> None:
        """Mark the jobs that ended under release 0.1.0 as owing no result, since their producers expect none.

        Only a later release sets `wake`, so a job that has it was cancelled during the upgrade, and does report.
        """
        ended_before = _ENDED_EARLY | {"format": 1, "wake": {"$exists": False}}
        with long_operation():
            await self.collection.update_many(ended_before, [{"$set": {"result.checkedAs": "$status"}}])
