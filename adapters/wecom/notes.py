"""Small facts that every process must see, each kept for a while: an upload's media id, say, or a day's count."""

from collections.abc import Iterable
from typing import Any

from pymongo import IndexModel, ReturnDocument, UpdateOne

from adapters.clock import now_ms
from adapters.mongo.batched import Batched, Written
from adapters.mongo.connection import STORED_FORMAT, Document
from adapters.services import Services
from adapters.wecom.store import Store
from genjin.times import from_ms


class Notes(Store):
    INDEXES = (IndexModel("dropAt", expireAfterSeconds=0),)

    def __init__(self, services: Services) -> None:
        super().__init__(services, "wecom_notes", journaled=False)
        self._batched = Batched(services, self.collection)

    async def put(self, key: str, value: Any, keep_ms: int) -> None:
        await (await self.indexed()).replace_one({"_id": key}, _note(value, keep_ms), upsert=True)

    async def put_first(self, key: str, value: Any, keep_ms: int) -> bool:
        """Write the note unless it exists. True if it now has this value."""
        await self.indexed()
        first = UpdateOne({"_id": key, "value": value}, {"$setOnInsert": _note(value, keep_ms)}, upsert=True)
        return await self._batched.write(first) is not Written.DUPLICATE

    async def get(self, key: str) -> Any:
        return (await self.get_many([key])).get(key)

    async def get_many(self, keys: Iterable[str]) -> dict[str, Any]:
        found = self.collection.find({"_id": {"$in": list(keys)}, "dropAt": {"$gt": from_ms(now_ms())}})
        return {note["_id"]: note["value"] for note in await found.to_list(None)}

    async def drop(self, key: str, value: Any) -> None:
        await self.collection.delete_one({"_id": key, "value": value})

    async def add(self, key: str, amount: int, keep_ms: int) -> int:
        """Add to a count, and give the new total."""
        change = {"$inc": {"value": amount}, "$set": {"format": STORED_FORMAT, "dropAt": from_ms(now_ms() + keep_ms)}}
        note = await (await self.indexed()).find_one_and_update(
            {"_id": key}, change, upsert=True, return_document=ReturnDocument.AFTER
        )
        assert note
        return int(note["value"])


def _note(value: Any, keep_ms: int) -> Document:
    return {"format": STORED_FORMAT, "value": value, "dropAt": from_ms(now_ms() + keep_ms)}
