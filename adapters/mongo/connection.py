"""The connection to MongoDB."""

from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, TypeAlias

from pymongo import AsyncMongoClient, ReadPreference, WriteConcern
from pymongo.asynchronous.collection import AsyncCollection
from pymongo.errors import ConfigurationError, ConnectionFailure, OperationFailure, WriteConcernError

from adapters.services import Service, Services
from genjin.errors import InvalidInput

Document: TypeAlias = dict[str, Any]
Collection: TypeAlias = AsyncCollection[Document]

STORED_FORMAT = 1
"""Every document that genjin owns carries this as `format`."""

OUTAGE = (ConnectionFailure, WriteConcernError)
"""What a crash or a failover raises. The write may have been applied, and is worth making again."""

_PATIENCE_MS = 4000
_TOO_MANY_GROUPS = 292


class Mongo(Service):
    def __init__(self, services: Services) -> None:
        try:
            self._client: AsyncMongoClient[Document] = AsyncMongoClient(
                services.settings.required("mongo_url"),
                serverSelectionTimeoutMS=_PATIENCE_MS,
                connectTimeoutMS=_PATIENCE_MS,
                tz_aware=True,
                appname="genjin",
            )
        except (ConfigurationError, ValueError):
            raise InvalidInput("mongo_url is not a MongoDB address such as mongodb://host:27017/genjin") from None
        # The gate must see the latest write, and an acknowledged write must outlive a crash or a failover.
        # A standalone MongoDB 8 answers a "majority" write before it is journaled, even when asked for the journal.
        replicated = self._client.options.replica_set_name is not None
        durable = WriteConcern(
            w=self._client.write_concern.document.get("w") or ("majority" if replicated else 1), j=True
        )
        self.database = self._client.get_default_database(
            "genjin", write_concern=durable, read_preference=ReadPreference.PRIMARY
        )

    def own(self, name: str, *, journaled: bool = True) -> Collection:
        """One of genjin's collections. Leave the journal out only where a lost write is merely done again."""
        return self.database.get_collection(f"genjin_{name}", write_concern=None if journaled else WriteConcern(w=1))

    async def ping(self) -> None:
        await self.database.command("ping")

    async def close(self) -> None:
        await self._client.close()


async def aggregate(collection: Collection, pipeline: Sequence[Mapping[str, Any]]) -> AsyncIterator[Document]:
    """For pipelines that end in a `$group`."""
    try:
        # MongoDB 8.3 counts many times faster when it need not be ready to spill to disk.
        async for document in await collection.aggregate(pipeline, allowDiskUse=False):
            yield document
    except OperationFailure as error:
        if error.code != _TOO_MANY_GROUPS:
            raise
        async for document in await collection.aggregate(pipeline, allowDiskUse=True):
            yield document
