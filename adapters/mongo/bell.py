"""Tells the workers at once that there is work. A ring may be lost, so they also look by themselves."""

import asyncio
import contextlib
from collections import defaultdict

from pymongo import CursorType
from pymongo.errors import CollectionInvalid, OperationFailure, PyMongoError

from adapters.batching import Batcher
from adapters.mongo.connection import Mongo
from adapters.services import Service, Services

_LOOK_ANYWAY_S = 0.5
_FLOOD_GAP_S = 0.05
_NAMESPACE_EXISTS = 48


class Bell(Service):
    """A capped collection, since a standalone MongoDB has no change streams."""

    def __init__(self, services: Services) -> None:
        self._mongo = services.get(Mongo)
        self._rings = self._mongo.own("bell", journaled=False)
        self._created = False
        self._sending: Batcher[str, None] = Batcher(self._send)
        self._heard: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    def ring(self, topic: str) -> None:
        self._sending.submit(topic)

    def ring_here(self, topic: str, after_ms: int) -> None:
        asyncio.get_running_loop().call_later(after_ms / 1000, self._heard[topic].set)

    async def wait(self, topic: str) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LOOK_ANYWAY_S):
                await self._heard[topic].wait()
        self._heard[topic].clear()

    async def listen(self) -> None:
        """Returns when the cursor dies, which it does when the collection is empty or wraps past it."""
        await self._create()
        await self._rings.insert_one({"topics": []})
        cursor = self._rings.find(cursor_type=CursorType.TAILABLE_AWAIT)
        while cursor.alive:
            async for ring in cursor:
                for topic in ring["topics"]:
                    self._heard[topic].set()

    async def _send(self, topics: list[str]) -> list[None]:
        with contextlib.suppress(PyMongoError):
            await self._create()
            await self._rings.insert_one({"topics": list(set(topics))})
        if len(topics) > 1:
            # In a flood the workers are awake anyway, and one ring now and then is enough.
            await asyncio.sleep(_FLOOD_GAP_S)
        return [None] * len(topics)

    async def _create(self) -> None:
        if not self._created:
            try:
                await self._mongo.database.create_collection(self._rings.name, capped=True, size=16384)
            except CollectionInvalid:
                pass
            except OperationFailure as error:
                if error.code != _NAMESPACE_EXISTS:
                    raise
            self._created = True

    async def close(self) -> None:
        await self._sending.idle()
