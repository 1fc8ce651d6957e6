"""A collection as a work queue: a document with `queue` and `due` is waiting, and taking it moves `due` on."""

import secrets

from pymongo import IndexModel

from adapters.clock import now_ms
from adapters.mongo.connection import Collection, Document

LEASE_MS = 6000
DONE = {"queue": "", "due": "", "lease": ""}
"""For `$unset`."""


def queue_index(tie_break: str) -> IndexModel:
    return IndexModel(["queue", "due", tie_break], partialFilterExpression={"queue": {"$exists": True}})


async def take(collection: Collection, queue: str, tie_break: str, limit: int) -> list[Document]:
    """Lease the documents that have waited longest. A holder that dies leaves them due again."""
    now = now_ms()
    waiting: Document = {"queue": queue, "due": {"$lte": now}}
    order = [("due", 1), (tie_break, 1)]
    found = await collection.find(waiting, {"trace": False}, sort=order, limit=limit).to_list(None)
    if not found:
        return []
    lease, chosen = secrets.token_hex(8), {"_id": {"$in": [document["_id"] for document in found]}}
    change = {"$set": {"due": now + LEASE_MS, "lease": lease}, "$inc": {"tries": 1}}
    result = await collection.update_many(chosen | waiting, change, hint="_id_")
    if result.modified_count < len(found):
        won = set(await collection.distinct("_id", chosen | {"lease": lease}))
        found = [document for document in found if document["_id"] in won]
    return found
