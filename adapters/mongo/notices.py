"""Tells the workers at once that there is work. A notice may be lost, so they also ask MongoDB by themselves."""

import asyncio
import contextlib
from collections import defaultdict

from pymongo import CursorType
from pymongo.errors import CollectionInvalid, OperationFailure, PyMongoError

from adapters.batching import Batcher
from adapters.clock import sleep, timeout
from adapters.mongo.connection import Mongo
from adapters.services import Service, Services
from genjin.durations import SECOND

# Only a lost notice, a lease whose holder died, or work that was put off for long, waits for these.
_ASK_ANYWAY, _ASK_ANYWAY_FOR_BULK = SECOND, 5 * SECOND
_GAP_IN_A_FLOOD = 50
_NAMESPACE_EXISTS = 48


class WorkNotices(Service):
    """They pass through a capped collection, since a standalone MongoDB has no change streams."""

    def __init__(self, services: Services) -> None:
        self._mongo = services.get(Mongo)
        self._notices = self._mongo.own("bell", journaled=False)
        self._created = False
        self._sending: Batcher[str, None] = Batcher(self._send)
        self._heard: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    def announce(self, topic: str) -> None:
        self._sending.submit(topic)

    def announce_here(self, topic: str, after: int) -> None:
        asyncio.get_running_loop().call_later(after / SECOND, self._heard[topic].set)

    async def wait(self, topic: str) -> None:
        with contextlib.suppress(TimeoutError):
            async with timeout(_ASK_ANYWAY_FOR_BULK if topic.endswith(".bulk") else _ASK_ANYWAY):
                await self._heard[topic].wait()
        self._heard[topic].clear()

    async def listen(self) -> None:
        """Returns when the cursor dies, which it does when the collection is empty or wraps past it."""
        await self._create()
        await self._notices.insert_one({"topics": []})
        cursor = self._notices.find(cursor_type=CursorType.TAILABLE_AWAIT)
        while cursor.alive:
            async for notice in cursor:
                for topic in notice["topics"]:
                    self._heard[topic].set()

    async def _send(self, topics: list[str]) -> list[None]:
        with contextlib.suppress(PyMongoError):
            await self._create()
            await self._notices.insert_one({"topics": list(set(topics))})
        if len(topics) > 1:
            # In a flood the workers are awake anyway, and one notice now and then is enough.
            await sleep(_GAP_IN_A_FLOOD)
        return [None] * len(topics)

    async def _create(self) -> None:
        if not self._created:
            try:
                await self._mongo.database.create_collection(self._notices.name, capped=True, size=16384)
            except CollectionInvalid:
                pass
            except OperationFailure as error:
                if error.code != _NAMESPACE_EXISTS:
                    raise
            self._created = True

    async def close(self) -> None:
        await self._sending.idle()
