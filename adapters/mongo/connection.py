"""The connection to MongoDB: how durable a write is, how long an operation may take, and what the time is."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import pymongo
from pymongo import AsyncMongoClient, ReadPreference, WriteConcern
from pymongo.asynchronous.collection import AsyncCollection
from pymongo.errors import ConfigurationError, ConnectionFailure, OperationFailure, WriteConcernError
from pymongo.server_type import SERVER_TYPE

from adapters import clock
from adapters.batching import Batcher, Tick
from adapters.services import Service, Services
from genjin.durations import MINUTE, SECOND
from genjin.errors import InvalidInput, Unavailable
from genjin.times import to_ms

type Document = dict[str, Any]
type Collection = AsyncCollection[Document]

STORED_FORMAT = 2
"""Every document that genjin owns carries this as `format`. See `engine.runtime.migration` for what changed."""

BY_ID = "_id_"
"""The hint for a write to one document under a condition. Trying the other indexes would double its cost."""

OUTAGE = (ConnectionFailure, WriteConcernError)
"""What a crash or a failover raises. The write may have been applied, and is worth making again."""

_CONNECT_WITHIN = 4 * SECOND
_ANSWER_WITHIN = 10 * SECOND
_LONG_OPERATION = 10 * MINUTE
# When a heartbeat gets no answer, the driver closes every connection to that server.
_HEARTBEAT = 2 * SECOND
_HEALTHY_ROUND_TRIP = 3 * SECOND
_TOO_MANY_GROUPS = 292


class _Durable(WriteConcern):
    """A majority, unless the server has said that it is a standalone. The address cannot tell.

    A standalone MongoDB 8 answers a "majority" write before it is journaled, even when asked for the journal.
    The driver reads `document` once it has chosen a server, so the answer is known by then.
    """

    def __init__(self, client: AsyncMongoClient[Document], *, journaled: bool) -> None:
        super().__init__(w="majority", j=journaled or None, wtimeout=_ANSWER_WITHIN - 2 * SECOND)
        self._client = client
        self._for_standalone = WriteConcern(w=1, j=journaled or None)

    @property
    def document(self) -> dict[str, Any]:
        servers = self._client.topology_description.known_servers
        is_standalone = len(servers) == 1 and servers[0].server_type == SERVER_TYPE.Standalone
        return self._for_standalone.document if is_standalone else super().document


class Mongo(Service):
    def __init__(self, services: Services) -> None:
        try:
            self._client: AsyncMongoClient[Document] = AsyncMongoClient(
                services.settings.required("mongo_url"),
                serverSelectionTimeoutMS=_CONNECT_WITHIN,
                connectTimeoutMS=_CONNECT_WITHIN,
                socketTimeoutMS=_ANSWER_WITHIN,
                waitQueueTimeoutMS=_ANSWER_WITHIN,
                heartbeatFrequencyMS=_HEARTBEAT,
                tz_aware=True,
                appname="genjin",
            )
        except ConfigurationError, ValueError:
            raise InvalidInput("mongo_url is not a MongoDB address such as mongodb://host:27017/genjin") from None
        self._unjournaled = _Durable(self._client, journaled=False)
        # The gate must see the latest write, so nothing is read from a secondary.
        self.database = self._client.get_default_database(
            "genjin", write_concern=_Durable(self._client, journaled=True), read_preference=ReadPreference.PRIMARY
        )
        self._tick = services.get(Tick)
        self._knows_the_time = False
        self._probes: Batcher[None, None] = Batcher(self._write_probe)

    def own(self, name: str, *, journaled: bool = True) -> Collection:
        """One of genjin's collections. Leave the journal out only where a lost write is merely done again."""
        return self.database.get_collection(f"genjin_{name}", write_concern=None if journaled else self._unjournaled)

    async def connect(self) -> None:
        """From its return on, `now_ms` gives MongoDB's time. It costs nothing after the first time."""
        if not self._knows_the_time:
            # The first answer includes the time taken to connect, so it says little about the clock.
            await self.read_clock()
            await self.read_clock()
            self._knows_the_time = True

    async def read_clock(self) -> None:
        asked_at = clock.monotonic_ms()
        answer = await self.database.command("hello", codec_options=self.database.codec_options)
        clock.follow(to_ms(answer["localTime"]), asked_at=asked_at, answered_at=clock.monotonic_ms())

    async def require_writable(self) -> None:
        """A server may answer reads and refuse writes, and one connection may be dead while the others work."""
        if self._tick.longest_round_trip() > _HEALTHY_ROUND_TRIP:
            raise Unavailable("MongoDB has left a request unanswered")
        await self.connect()
        await self._probes.submit(None)

    async def _write_probe(self, callers: list[None]) -> list[None]:
        change = {"$inc": {"writes": 1}, "$set": {"format": STORED_FORMAT}}
        await self.own("health").update_one({"_id": "probe"}, change, upsert=True)
        return callers

    async def close(self) -> None:
        await self._client.close()


def long_operation() -> AbstractContextManager[None]:
    """For work on a whole collection, which may rightly take longer than an ordinary operation is given."""
    return pymongo.timeout(_LONG_OPERATION / SECOND)


async def aggregate(collection: Collection, pipeline: Sequence[Mapping[str, Any]]) -> list[Document]:
    """For pipelines that end in a `$group`."""
    with long_operation():
        try:
            # MongoDB 8.3 counts many times faster when it need not be ready to spill to disk.
            return await (await collection.aggregate(pipeline, allowDiskUse=False)).to_list()
        except OperationFailure as error:
            if error.code != _TOO_MANY_GROUPS:
                raise
            return await (await collection.aggregate(pipeline, allowDiskUse=True)).to_list()
