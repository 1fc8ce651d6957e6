"""Access tokens, shared by every process: in memory, backed by MongoDB, and sealed there."""

import asyncio
import hashlib
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta

from pymongo.errors import DuplicateKeyError

from adapters.clock import now_ms
from adapters.mongo.connection import STORED_FORMAT, Document, Mongo
from adapters.sealing import Sealer, SealError
from adapters.services import Service, Services
from genjin.durations import MINUTE, SECOND
from genjin.errors import PermanentError, RetryableError
from genjin.times import from_ms

Fetch = Callable[[], Awaitable[tuple[str, int]]]

# Short, and renewed while the fetch runs, so that a dead holder costs a welcome little of its 20 s.
_LEASE_MS = 3 * SECOND
_FETCH_SECONDS = 60
_POLL_SECONDS = 0.05
_EARLY_MS = 5 * MINUTE
_MOST_IN_MEMORY = 10_000


@dataclass(frozen=True, slots=True)
class _Token:
    text: str
    use_until: int


class TokenCache(Service):
    def __init__(self, services: Services) -> None:
        self._stored = services.get(Mongo).own("tokens", journaled=False)
        self._sealer = services.get(Sealer)
        self._memory: dict[str, _Token] = {}
        self._loading: dict[str, asyncio.Task[str]] = {}
        self._indexed = False

    async def get(self, identity: str, fetch: Fetch) -> str:
        """`fetch` gives a token and its lifetime in seconds, and runs once however many callers wait.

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
        # Memory goes last, or a caller could load the refused token again.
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
                    if len(self._memory) > _MOST_IN_MEMORY:
                        del self._memory[next(iter(self._memory))]
                    return token.text
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            del self._loading[key]

    def _usable(self, stored: Document) -> _Token | None:
        if stored.get("useUntil", 0) <= now_ms():
            return None
        if refusal := stored.get("refusal"):
            raise PermanentError(refusal["code"], refusal["message"])
        try:
            return _Token(self._sealer.open(stored["sealed"]).decode(), stored["useUntil"])
        except (KeyError, SealError):
            return None

    async def _refresh(self, key: str, last_holder: str | None, fetch: Fetch) -> _Token | None:
        """None when another process is refreshing, or has done so since `last_holder` was read."""
        if not self._indexed:
            await self._stored.create_index("dropAt", expireAfterSeconds=0)
            self._indexed = True
        held = {"_id": key, "holder": uuid.uuid4().hex}
        try:
            await self._stored.update_one(
                {"_id": key, "holder": {"$in": [last_holder]}, "leaseUntil": {"$not": {"$gt": now_ms()}}},
                {
                    "$set": {"holder": held["holder"], "leaseUntil": now_ms() + _LEASE_MS, **_kept_until(now_ms())},
                    "$unset": {"sealed": "", "fingerprint": "", "refusal": ""},
                },
                upsert=True,
            )
        except DuplicateKeyError:
            return None
        result: Document = {}
        renewing = asyncio.create_task(self._renew(held))
        try:
            async with asyncio.timeout(_FETCH_SECONDS):
                text, seconds = await fetch()
            token = _Token(text, now_ms() + seconds * SECOND - min(_EARLY_MS, seconds * SECOND // 10))
            result = {"sealed": self._sealer.seal(text.encode()), "fingerprint": _hashed(text)}
            result |= _kept_until(token.use_until)
            return token
        except TimeoutError:
            raise RetryableError("timeout", f"no access token came within {_FETCH_SECONDS} s") from None
        except PermanentError as error:
            if error.retry_after_ms:
                result = {"refusal": {"code": error.code, "message": error.message}}
                result |= _kept_until(now_ms() + error.retry_after_ms)
            raise
        finally:
            renewing.cancel()
            await asyncio.gather(renewing, return_exceptions=True)
            # A new holder mark turns away those who read the document while it was leased.
            await self._stored.update_one(held, {"$set": {**result, "leaseUntil": 0, "holder": uuid.uuid4().hex}})

    async def _renew(self, held: Document) -> None:
        while True:
            await asyncio.sleep(_LEASE_MS / SECOND / 3)
            await self._stored.update_one(held, {"$set": {"leaseUntil": now_ms() + _LEASE_MS}})


def _kept_until(use_until: int) -> Document:
    return {"format": STORED_FORMAT, "useUntil": use_until, "dropAt": from_ms(use_until) + timedelta(hours=1)}


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
