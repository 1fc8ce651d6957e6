"""One document per exclusion group and subject.

A lock names its last taker, and is free once that instance has ended. So nothing releases it, and no crash can
strand it.
"""

from collections.abc import AsyncIterator, Sequence

from pydantic import Field
from pymongo import DeleteOne, IndexModel, UpdateOne

from adapters.clock import now_ms
from adapters.mongo.batched import Batched, Written
from adapters.mongo.connection import STORED_FORMAT, Mongo
from adapters.mongo.record import Record
from adapters.mongo.stored import Stored
from adapters.services import Service, Services

_PAGE = 500


class Lock(Stored):
    name: str = Field(alias="_id")
    holder: str
    """The ref of the entry that took it last."""
    instance: str
    priority: int
    trigger_id: str
    taken_at: int
    before: str | None = None
    """The holder that it was taken from."""
    revision: int = Field(alias="turn")


class Locks(Service):
    INDEXES = (IndexModel(["takenAt"]),)

    def __init__(self, services: Services) -> None:
        self.collection = services.get(Mongo).own("locks")
        self._batched = Batched(services, self.collection)

    async def get(self, name: str) -> Lock | None:
        found = await self._batched.read(name)
        return Lock.model_validate(found) if found else None

    async def take(self, record: Record, seen: Lock | None) -> bool:
        """Give the record its lock, if the lock is still as it was `seen`."""
        taken = {
            "format": STORED_FORMAT,
            "holder": record.ref,
            "instance": record.id,
            "priority": record.priority,
            "triggerId": record.trigger.id,
            "takenAt": now_ms(),
            "before": seen.holder if seen else None,
        }
        unchanged = {"_id": record.lock, "turn": seen.revision if seen else {"$exists": False}}
        operation = UpdateOne(unchanged, {"$set": taken, "$inc": {"turn": 1}}, upsert=True)
        return await self._batched.write(operation) is not Written.DUPLICATE

    async def taken_before(self, time: int) -> AsyncIterator[list[Lock]]:
        found = self.collection.find({"takenAt": {"$lt": time}}, batch_size=_PAGE)
        while page := await found.to_list(_PAGE):
            yield [Lock.model_validate(document) for document in page]

    async def delete(self, locks: Sequence[Lock]) -> None:
        """Delete the locks, except any that was taken again since it was read."""
        if locks:
            await self.collection.bulk_write([DeleteOne({"_id": lock.name, "turn": lock.revision}) for lock in locks])
