"""The ids of the API tokens that were revoked. Each process keeps a copy, so that a request needs no read."""

from adapters.batching import Batcher
from adapters.clock import monotonic_ms, now_ms, sleep
from adapters.mongo.connection import STORED_FORMAT, Mongo
from adapters.services import Service, Services
from genjin.durations import SECOND

_COPY_LASTS = SECOND


class RevokedTokens(Service):
    def __init__(self, services: Services) -> None:
        self.collection = services.get(Mongo).own("revoked_tokens")
        self._ids: frozenset[str] = frozenset()
        self._fresh_until = 0
        self._refreshing: Batcher[None, None] = Batcher(self._refresh)

    async def add(self, token_id: str) -> None:
        """Once this returns, every process refuses the token, because every older copy has run out."""
        values = {"format": STORED_FORMAT, "at": now_ms()}
        await self.collection.update_one({"_id": token_id}, {"$setOnInsert": values}, upsert=True)
        await sleep(_COPY_LASTS)

    async def has(self, token_id: str) -> bool:
        if monotonic_ms() >= self._fresh_until:
            await self._refreshing.submit(None)
        return token_id in self._ids

    async def _refresh(self, callers: list[None]) -> list[None]:
        if (began := monotonic_ms()) >= self._fresh_until:
            self._ids = frozenset(await self.collection.distinct("_id"))
            self._fresh_until = began + _COPY_LASTS
        return callers
