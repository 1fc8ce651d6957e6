"""Access tokens that every process shares. Each is kept in memory, and sealed in MongoDB."""

import asyncio
import hashlib
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from cachetools import LRUCache
from pymongo.errors import DuplicateKeyError

from adapters.clock import now_ms, sleep, timeout
from adapters.mongo.connection import STORED_FORMAT, Document, Mongo
from adapters.sealing import Sealer, SealError
from adapters.services import Service, Services
from genjin.durations import HOUR, MINUTE, SECOND, format_duration
from genjin.errors import PermanentError, RetryableError
from genjin.times import from_ms

Fetch = Callable[[], Awaitable[tuple[str, int]]]

# One process at a time fetches a token, under a lease that it renews. The lease is short, because a welcome has only
# 20 seconds and may be waiting for a process that has died.
_LEASE = 3 * SECOND
_FETCH_TIMEOUT = MINUTE
_POLL_INTERVAL = 50
_REPLACE_BEFORE_EXPIRY = 5 * MINUTE
_MOST_IN_MEMORY = 10_000


@dataclass(frozen=True, slots=True)
class _Token:
    text: str
    use_until: int


class TokenCache(Service):
    def __init__(self, services: Services) -> None:
        self._stored = services.get(Mongo).own("tokens", journaled=False)
        self._sealer = services.get(Sealer)
        self._memory = LRUCache[str, _Token](_MOST_IN_MEMORY)
        self._loading: dict[str, asyncio.Task[str]] = {}
        self._indexed = False

    async def get(self, identity: str, fetch: Fetch) -> str:
        """`fetch` gives a token and its lifetime in milliseconds, and runs once however many callers wait.

        Put the credential in `identity`, so that a changed one is tried at once. A `PermanentError`
        that carries `retry_after_ms` is given to every caller for that long, with no further fetch.
        """
        key = _hashed(identity)
        if (known := self._memory.get(key)) and now_ms() < known.use_until:
            return known.text
        if key not in self._loading:
            self._loading[key] = asyncio.create_task(self._load(key, fetch))
            # Every waiter may have been cancelled, and asyncio would log the error as never retrieved.
            self._loading[key].add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._loading[key])

    async def evict(self, identity: str, token: str) -> None:
        """Forget a token that was refused, unless another caller has replaced it already."""
        key = _hashed(identity)
        if (known := self._memory.get(key)) and known.text != token:
            return
        await self._stored.update_one(
            {"_id": key, "fingerprint": _hashed(token)}, {"$unset": {"sealed": "", "fingerprint": ""}}
        )
        # Memory is cleared last. Otherwise a caller could load the refused token from MongoDB again.
        if (known := self._memory.get(key)) and known.text == token:
            del self._memory[key]

    async def close(self) -> None:
        loading = list(self._loading.values())
        for task in loading:
            task.cancel()
        await asyncio.gather(*loading, return_exceptions=True)

    async def _load(self, key: str, fetch: Fetch) -> str:
        try:
            while True:
                stored = await self._stored.find_one({"_id": key}) or {}
                token = self._usable(stored) or await self._refresh(key, stored.get("holder"), fetch)
                if token:
                    self._memory[key] = token
                    return token.text
                await sleep(_POLL_INTERVAL)
        finally:
            del self._loading[key]

    def _usable(self, stored: Document) -> _Token | None:
        if stored.get("useUntil", 0) <= now_ms():
            return None
        if refusal := stored.get("refusal"):
            raise PermanentError(refusal["code"], refusal["message"])
        try:
            return _Token(self._sealer.open(stored["sealed"]).decode(), stored["useUntil"])
        except KeyError, SealError:
            return None

    async def _refresh(self, key: str, last_holder: str | None, fetch: Fetch) -> _Token | None:
        """None when another process is refreshing, or has done so since `last_holder` was read."""
        if not self._indexed:
            await self._stored.create_index("dropAt", expireAfterSeconds=0)
            self._indexed = True
        lease = {"_id": key, "holder": uuid.uuid4().hex}
        try:
            await self._stored.update_one(
                {"_id": key, "holder": {"$in": [last_holder]}, "leaseUntil": {"$not": {"$gt": now_ms()}}},
                {
                    "$set": {"holder": lease["holder"], "leaseUntil": now_ms() + _LEASE, **_kept_until(now_ms())},
                    "$unset": {"sealed": "", "fingerprint": "", "refusal": ""},
                },
                upsert=True,
            )
        except DuplicateKeyError:
            return None
        result: Document = {}
        renewing = asyncio.create_task(self._renew(lease))
        try:
            async with timeout(_FETCH_TIMEOUT):
                text, lifetime = await fetch()
            token = _Token(text, now_ms() + lifetime - min(_REPLACE_BEFORE_EXPIRY, lifetime // 10))
            result = {"sealed": self._sealer.seal(text.encode()), "fingerprint": _hashed(text)}
            result |= _kept_until(token.use_until)
            return token
        except TimeoutError:
            raise RetryableError("timeout", f"no access token came within {format_duration(_FETCH_TIMEOUT)}") from None
        except PermanentError as error:
            if error.retry_after_ms:
                result = {"refusal": {"code": error.code, "message": error.message}}
                result |= _kept_until(now_ms() + error.retry_after_ms)
            raise
        finally:
            renewing.cancel()
            await asyncio.gather(renewing, return_exceptions=True)
            # A process that read the document during the lease must read it again, and a new holder id makes it.
            await self._stored.update_one(lease, {"$set": {**result, "leaseUntil": 0, "holder": uuid.uuid4().hex}})

    async def _renew(self, lease: Document) -> None:
        while True:
            await sleep(_LEASE // 3)
            await self._stored.update_one(lease, {"$set": {"leaseUntil": now_ms() + _LEASE}})


def _kept_until(use_until: int) -> Document:
    return {"format": STORED_FORMAT, "useUntil": use_until, "dropAt": from_ms(use_until + HOUR)}


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
