"""One document per customer, with the recent sends that count against the message cap."""

from dataclasses import dataclass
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


@dataclass(frozen=True, slots=True, kw_only=True)
class Allowance:
    """A customer's recent sends, as one effect found them."""

    subject: str
    key: str
    period: int
    others: dict[str, int]
    """When each other effect took its place."""
    has_place: bool
    revision: int | None


class Caps(Service):
    INDEXES = (IndexModel(["expiresAt"], expireAfterSeconds=0),)

    def __init__(self, services: Services) -> None:
        self.collection = services.get(Mongo).own("caps")
        self._batched = Batched(services, self.collection)

    async def read(self, workspace: str, customer: str, key: str, cap: MessageCap) -> Allowance:
        subject, period = digest(workspace, customer), parse_duration(cap.per)
        found = await self._batched.read(subject) or {}
        sends = {send["key"]: send["at"] for send in found.get("sends", ()) if send["at"] > now_ms() - period}
        has_place = sends.pop(key, None) is not None
        return Allowance(
            subject=subject, key=key, period=period, others=sends, has_place=has_place, revision=found.get("turn")
        )

    async def reserve(self, seen: Allowance) -> bool:
        """Take a place. False if somebody else changed the customer's sends since they were read."""
        now = now_ms()
        values = {
            "format": STORED_FORMAT,
            "sends": [{"key": key, "at": at} for key, at in (seen.others | {seen.key: now}).items()],
            "expiresAt": from_ms(now + seen.period) + timedelta(days=1),
        }
        unchanged = {"_id": seen.subject, "turn": seen.revision or {"$exists": False}}
        operation = UpdateOne(unchanged, {"$set": values, "$inc": {"turn": 1}}, upsert=True)
        return await self._batched.write(operation) is not Written.DUPLICATE

    async def give_back(self, workspace: str, customer: str, key: str) -> None:
        change = {"$pull": {"sends": {"key": key}}, "$inc": {"turn": 1}}
        await self._batched.write(UpdateOne({"_id": digest(workspace, customer)}, change))
