"""Who was put on the list for which flow and campaign. The inbox forgets an event's id in time, and these stay."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

from pymongo import UpdateOne

from adapters.background import forever
from adapters.clock import now_ms
from adapters.mongo.connection import STORED_FORMAT, Mongo
from adapters.mongo.leases import LEASE
from adapters.services import Service, Services


class Enrolments(Service):
    def __init__(self, services: Services) -> None:
        self._collection = services.get(Mongo).own("enrolments")
        self._under_way = services.get(Mongo).own("enrolments_under_way", journaled=False)

    @asynccontextmanager
    async def under_way(self, workspace: str, flow: str) -> AsyncIterator[None]:
        """While customers are being stored for a flow, its batches wait for the rest of them."""
        own = {"_id": secrets.token_hex(8)}

        async def say_so() -> None:
            values = {"format": STORED_FORMAT, "workspace": workspace, "flow": flow, "until": now_ms() + 5 * LEASE}
            await self._under_way.update_one(own, {"$set": values}, upsert=True)

        await say_so()
        renewing = asyncio.create_task(forever("enrolment", say_so, pause=LEASE))
        try:
            yield
        finally:
            renewing.cancel()
            await asyncio.gather(renewing, return_exceptions=True)
            await self._under_way.delete_many({"$or": [own, {"until": {"$lt": now_ms()}}]})

    async def is_under_way(self, workspace: str, flow: str) -> bool:
        query = {"workspace": workspace, "flow": flow, "until": {"$gt": now_ms()}}
        return await self._under_way.find_one(query, ["_id"]) is not None

    async def attempts(self, marks: Sequence[str]) -> dict[str, int]:
        """For each mark that is known: how many of its enrolments the router refused."""
        found = await self._collection.find({"_id": {"$in": marks}}, batch_size=len(marks) + 1).to_list()
        return {document["_id"]: document["attempt"] for document in found}

    async def remember(self, workspace: str, flow: str, attempts: Mapping[str, int]) -> None:
        about = {"format": STORED_FORMAT, "workspace": workspace, "flow": flow}
        operations = [
            UpdateOne({"_id": mark}, {"$max": {"attempt": attempt}, "$setOnInsert": about}, upsert=True)
            for mark, attempt in attempts.items()
        ]
        await self._collection.bulk_write(operations, ordered=False)
