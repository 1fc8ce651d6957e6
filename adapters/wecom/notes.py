"""Small facts that every process must see, each kept for a while: whose task, which media id, who was transferred."""

from collections.abc import Iterable
from typing import Any

from pymongo import UpdateOne

from adapters.clock import now_ms
from adapters.mongo.batched import Batched, Written
from adapters.mongo.connection import STORED_FORMAT, Collection, Document, Mongo
from adapters.services import Service, Services
from genjin.times import from_ms


class Notes(Service):
    def __init__(self, services: Services) -> None:
        self._stored = services.get(Mongo).own("wecom_notes", journaled=False)
        self._batched = Batched(services, self._stored)
        self._indexed = False

    async def put(self, key: str, value: Any, keep_ms: int) -> None:
        await (await self._collection()).replace_one({"_id": key}, _note(value, keep_ms), upsert=True)

    async def put_first(self, key: str, value: Any, keep_ms: int) -> bool:
        """Whether the note now has this value. One that someone else wrote before stays."""
        await self._collection()
        first = UpdateOne({"_id": key, "value": value}, {"$setOnInsert": _note(value, keep_ms)}, upsert=True)
        return await self._batched.write(first) is not Written.DUPLICATE

    async def get(self, key: str) -> Any:
        return (await self.get_many([key])).get(key)

    async def get_many(self, keys: Iterable[str]) -> dict[str, Any]:
        found = self._stored.find({"_id": {"$in": list(keys)}, "dropAt": {"$gt": from_ms(now_ms())}})
        return {note["_id"]: note["value"] for note in await found.to_list(None)}

    async def drop(self, key: str, value: Any) -> None:
        await self._stored.delete_one({"_id": key, "value": value})

    async def _collection(self) -> Collection:
        if not self._indexed:
            await self._stored.create_index("dropAt", expireAfterSeconds=0)
            self._indexed = True
        return self._stored


def _note(value: Any, keep_ms: int) -> Document:
    return {"format": STORED_FORMAT, "value": value, "dropAt": from_ms(now_ms() + keep_ms)}
