"""One document per exclusion group and subject.

A lock names its last taker, and is free once that instance has ended. So nothing releases it, and no crash can
strand it.
"""

from pymongo import UpdateOne

from adapters.clock import now_ms
from adapters.mongo.batched import Batched, Written
from adapters.mongo.connection import STORED_FORMAT, Document, Mongo
from adapters.services import Service, Services


class Locks(Service):
    def __init__(self, services: Services) -> None:
        self.collection = services.get(Mongo).own("locks")
        self._batched = Batched(services, self.collection)

    async def get(self, name: str) -> Document | None:
        return await self._batched.read(name)

    async def take(self, row: Document, trigger_id: str, seen: Document | None) -> bool:
        """Give the row its lock, if the lock is still as it was `seen`."""
        taken = {
            "format": STORED_FORMAT,
            "holder": row["_id"],
            "instance": row["id"],
            "priority": row["priority"],
            "triggerId": trigger_id,
            "takenAt": now_ms(),
            "before": seen["holder"] if seen else None,
        }
        unchanged = {"_id": row["lock"], "turn": seen["turn"] if seen else {"$exists": False}}
        operation = UpdateOne(unchanged, {"$set": taken, "$inc": {"turn": 1}}, upsert=True)
        return await self._batched.write(operation) is not Written.DUPLICATE
