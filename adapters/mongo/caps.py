"""One document per customer, with the recent sends that count against the message cap."""

from datetime import timedelta

from pymongo import IndexModel, UpdateOne

from adapters.clock import now_ms
from adapters.mongo.batched import Batched, Written
from adapters.mongo.connection import STORED_FORMAT, Mongo
from adapters.services import Service, Services
from genjin.durations import parse_duration
from genjin.jsondata import digest
from genjin.language.holds import MessageCap
from genjin.times import from_ms


class Caps(Service):
    INDEXES = (IndexModel(["expiresAt"], expireAfterSeconds=0),)

    def __init__(self, services: Services) -> None:
        self.collection = services.get(Mongo).own("caps")
        self._batched = Batched(services, self.collection)

    async def reserve(self, workspace: str, customer: str, key: str, cap: MessageCap) -> int | None:
        """Take a place for the effect `key`, or return when one will be free."""
        subject, period = digest(workspace, customer), parse_duration(cap.per)
        while True:
            seen, now = await self._batched.read(subject), now_ms()
            sends = [send for send in (seen or {}).get("sends", ()) if send["at"] > now - period and send["key"] != key]
            if (free_at := cap.frees_at([send["at"] for send in sends], now)) > now:
                return free_at
            values = {
                "format": STORED_FORMAT,
                "sends": [*sends, {"key": key, "at": now}],
                "expiresAt": from_ms(now + period) + timedelta(days=1),
            }
            unchanged = {"_id": subject, "turn": seen["turn"] if seen else {"$exists": False}}
            operation = UpdateOne(unchanged, {"$set": values, "$inc": {"turn": 1}}, upsert=True)
            if await self._batched.write(operation) is not Written.DUPLICATE:
                return None

    async def give_back(self, workspace: str, customer: str, key: str) -> None:
        change = {"$pull": {"sends": {"key": key}}, "$inc": {"turn": 1}}
        await self._batched.write(UpdateOne({"_id": digest(workspace, customer)}, change))
