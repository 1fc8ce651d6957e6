"""Periodic chores that any worker may do, and only one needs to."""

from pymongo.errors import DuplicateKeyError

from adapters.clock import now_ms
from adapters.mongo.connection import STORED_FORMAT, Document, Mongo
from adapters.services import Service, Services


class Chores(Service):
    def __init__(self, services: Services) -> None:
        self._chores = services.get(Mongo).own("turns", journaled=False)

    async def take(self, chore: str, every: int) -> Document | None:
        """Claim the chore, and return the notes from its last run. None if it is too soon to run it again."""
        now = now_ms()
        change = {"$set": {"format": STORED_FORMAT, "nextAt": now + every}}
        try:
            notes = await self._chores.find_one_and_update({"_id": chore, "nextAt": {"$lte": now}}, change, upsert=True)
        except DuplicateKeyError:
            return None
        return notes or {}

    async def notes(self, chore: str) -> Document:
        return await self._chores.find_one({"_id": chore}) or {}

    async def note(self, chore: str, **notes: object) -> None:
        await self._chores.update_one({"_id": chore}, {"$set": {"format": STORED_FORMAT, **notes}}, upsert=True)
