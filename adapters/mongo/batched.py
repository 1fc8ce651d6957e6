"""A collection whose concurrent writes, and reads by id, share round trips."""

import asyncio
from collections.abc import Mapping
from enum import Enum

from pymongo import InsertOne, UpdateOne
from pymongo.errors import BulkWriteError, OperationFailure, WriteConcernError

from adapters.batching import Batcher, Tick
from adapters.mongo.connection import Collection, Document
from adapters.services import Services

Write = InsertOne[Document] | UpdateOne

_DUPLICATE_KEY = 11000


class Written(Enum):
    DONE = 1
    DUPLICATE = 2
    UNSURE = 3
    """Some update in the batch matched nothing, and a bulk write does not say which."""


class Batched:
    def __init__(
        self, services: Services, collection: Collection, projection: Mapping[str, bool] | None = None
    ) -> None:
        self.collection = collection
        self._projection = projection
        self._writes = Batcher(self._write_all, services.get(Tick))
        self._reads = Batcher(self._read_all, services.get(Tick))

    def write(self, operation: Write) -> asyncio.Future[Written]:
        return self._writes.submit(operation)

    async def confirm_repeat(self, document_id: str) -> None:
        """A duplicate key shows that the first copy exists, not that it is journaled. A write to it does."""
        if await self.write(UpdateOne({"_id": document_id}, {"$inc": {"repeats": 1}})) is not Written.DONE:
            raise WriteConcernError("the first copy was lost before it was journaled")

    def read(self, document_id: str) -> asyncio.Future[Document | None]:
        return self._reads.submit(document_id)

    async def _write_all(self, operations: list[Write]) -> list[Written | Exception]:
        try:
            counts = (await self.collection.bulk_write(operations, ordered=False)).bulk_api_result
        except BulkWriteError as error:
            counts = dict(error.details)
        if counts.get("writeConcernErrors"):
            raise WriteConcernError("the write was not acknowledged as durable")
        refused = counts.get("writeErrors", [])
        applied = counts["nInserted"] + counts["nMatched"] + counts["nUpserted"]
        results: list[Written | Exception] = [
            Written.DONE if applied + len(refused) == len(operations) else Written.UNSURE
        ] * len(operations)
        for refusal in refused:
            duplicate = refusal["code"] == _DUPLICATE_KEY
            failure = Written.DUPLICATE if duplicate else OperationFailure(refusal["errmsg"], refusal["code"])
            results[refusal["index"]] = failure
        return results

    async def _read_all(self, ids: list[str]) -> list[Document | None]:
        if len(ids) == 1:
            return [await self.collection.find_one({"_id": ids[0]}, self._projection)]
        cursor = self.collection.find({"_id": {"$in": ids}}, self._projection, batch_size=len(ids) + 1)
        found = {document["_id"]: document for document in await cursor.to_list(None)}
        return [found.get(document_id) for document_id in ids]
