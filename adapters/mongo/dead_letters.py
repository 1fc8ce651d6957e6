"""Kept until somebody redrives it: a bad message, a failed job, an event that cannot be routed."""

from typing import Literal

from pymongo import IndexModel

from adapters.clock import now_ms
from adapters.mongo.connection import STORED_FORMAT, Mongo
from adapters.services import Service, Services

Kind = Literal["message", "job", "event"]


class DeadLetters(Service):
    INDEXES = (IndexModel(["workspace", "status", "at", "_id"]),)

    def __init__(self, services: Services) -> None:
        self.collection = services.get(Mongo).own("dead_letters")

    async def add(self, letter_id: str, workspace: str, kind: Kind, reason: str, **details: object) -> None:
        """One that was redriven and fails again is open again, under the same id."""
        values = {"format": STORED_FORMAT, "workspace": workspace, "kind": kind, "reason": reason, **details}
        await self.collection.update_one(
            {"_id": letter_id}, {"$set": values | {"status": "open", "at": now_ms()}}, upsert=True
        )

    async def redriven(self, letter_id: str, begun: int) -> None:
        """It stays open if it has already failed again since the redrive was `begun`."""
        change = {"$set": {"status": "redriven"}, "$inc": {"redrives": 1}}
        await self.collection.update_one({"_id": letter_id, "at": {"$lte": begun}}, change)
