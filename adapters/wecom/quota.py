"""WeCom's rate limits, kept across workers."""

import asyncio
import random
from collections import defaultdict
from dataclasses import dataclass, field

from pymongo import ReturnDocument

from adapters.clock import now_ms
from adapters.mongo.connection import STORED_FORMAT, Collection, Mongo
from adapters.services import Service, Services
from genjin.durations import SECOND
from genjin.errors import RetryableError
from genjin.times import from_ms

_BLOCKS_PER_WINDOW = 200
# A call reaches WeCom a little after it is counted here.
_TRAVEL_MS = 2 * SECOND


class OverQuota(RetryableError):
    def __init__(self, what: str, wait_ms: int) -> None:
        # The steps that wait for a limit would otherwise all come back in the same instant.
        wait_ms += random.randrange(_TRAVEL_MS)
        super().__init__("rate_limit", f"WeCom's limit on {what} is reached", retry_after_ms=wait_ms)
        self.what = what


@dataclass(slots=True)
class _Share:
    window: int = -1
    left: int = 0
    exhausted: bool = False
    leasing: asyncio.Lock = field(default_factory=asyncio.Lock)


class Quota(Service):
    def __init__(self, services: Services) -> None:
        self._stored = services.get(Mongo).own("wecom_quota", journaled=False)
        self._shares: defaultdict[tuple[str, int], _Share] = defaultdict(_Share)
        self._indexed = False

    async def spend(self, name: str, limit: int, period: int, what: str) -> None:
        """For large limits: count by the clock's minute or hour, and lease in blocks so that most calls are free."""
        share = self._shares[name, period]
        async with share.leasing:
            window = now_ms() // period
            if share.window != window:
                share.window, share.left, share.exhausted = window, 0, False
            if not share.left and not share.exhausted:
                share.left = await self._lease(f"{name}:{period}:{window}", limit, (window + 2) * period)
                share.exhausted = not share.left
            if not share.left:
                raise OverQuota(what, period - now_ms() % period)
            share.left -= 1

    async def spend_exactly(self, name: str, limits: dict[int, int], what: str) -> None:
        """For small limits, given as period and count: no span of that length ever holds more."""
        stored, now = await self._collection(), now_ms()
        room = {f"times.{count - 1}": {"$not": {"$gt": now - per - _TRAVEL_MS}} for per, count in limits.items()}
        spend = {
            "$push": {"times": {"$each": [now], "$sort": -1, "$slice": max(limits.values())}},
            "$set": {"format": STORED_FORMAT, "dropAt": from_ms(now + 2 * max(limits))},
        }
        await stored.update_one({"_id": name}, {"$setOnInsert": {"times": []}}, upsert=True)
        if (await stored.update_one({"_id": name, **room}, spend)).matched_count:
            return
        times = (await stored.find_one({"_id": name}) or {}).get("times", [])
        opens = max((times[count - 1] + per for per, count in limits.items() if len(times) >= count), default=now)
        raise OverQuota(what, max(0, opens + _TRAVEL_MS - now))

    async def _lease(self, key: str, limit: int, drop_at: int) -> int:
        block = max(1, limit // _BLOCKS_PER_WINDOW)
        counted = await (await self._collection()).find_one_and_update(
            {"_id": key},
            {"$inc": {"leased": block}, "$set": {"format": STORED_FORMAT, "dropAt": from_ms(drop_at)}},
            upsert=True,
            return_document=ReturnDocument.AFTER,
        )
        assert counted
        return max(0, min(block, limit - int(counted["leased"]) + block))

    async def _collection(self) -> Collection:
        if not self._indexed:
            await self._stored.create_index("dropAt", expireAfterSeconds=0)
            self._indexed = True
        return self._stored
