"""A collection as a work queue: a document with `queue` and `due` is waiting, and taking it moves `due` on.

Nothing gives a lease back. If its holder dies, the document falls due again.
"""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from pymongo import IndexModel

from adapters.clock import now_ms
from adapters.lanes import LANES
from adapters.mongo.connection import Collection, Document, aggregate
from genjin.durations import SECOND

LEASE = 6 * SECOND
FIELDS = ("queue", "due", "lease")
"""Unset these when the work is done."""


@dataclass(frozen=True, slots=True)
class WorkQueue:
    tie_break: str
    """The field that orders documents which are due at the same time."""
    prefix: str = ""
    """Where the queue's fields are, if they are inside another field."""

    def index(self) -> IndexModel:
        queue, due = f"{self.prefix}queue", f"{self.prefix}due"
        return IndexModel([queue, due, self.tie_break], partialFilterExpression={queue: {"$exists": True}})

    async def take(
        self, collection: Collection, name: str, limit: int, projection: Mapping[str, bool] | None = None
    ) -> tuple[list[Document], str]:
        """Lease the documents that have waited longest. Returns them as they were, and the lease's id."""
        queue, due, lease_field = (f"{self.prefix}{field}" for field in FIELDS)
        now, lease = now_ms(), secrets.token_hex(8)
        waiting: Document = {queue: name, due: {"$lte": now}}
        found = await collection.find(waiting, projection, sort=[(due, 1), (self.tie_break, 1)], limit=limit).to_list()
        if not found:
            return [], lease
        chosen = {"_id": {"$in": [document["_id"] for document in found]}}
        change = {"$set": {due: now + LEASE, lease_field: lease}, "$inc": {f"{self.prefix}tries": 1}}
        result = await collection.update_many(chosen | waiting, change, hint="_id_")
        if result.modified_count < len(found):
            won = set(await collection.distinct("_id", chosen | {lease_field: lease}))
            found = [document for document in found if document["_id"] in won]
        return found, lease


@dataclass(frozen=True, slots=True)
class Backlog:
    count: int
    oldest: int


async def backlogs(collection: Collection, since: str, only: Document | None = None) -> dict[str, Backlog]:
    """For each queue that is not empty: its length, and the earliest value of the field `since` in it."""
    pipeline: list[Document] = [
        {"$match": {"queue": {"$in": LANES}} | (only or {})},
        {"$group": {"_id": "$queue", "count": {"$sum": 1}, "oldest": {"$min": f"${since}"}}},
    ]
    return {group["_id"]: Backlog(group["count"], group["oldest"]) for group in await aggregate(collection, pipeline)}
