"""Who changed what, and when."""

from bson import ObjectId
from pymongo import IndexModel

from adapters.clock import now_ms
from adapters.mongo.connection import STORED_FORMAT, Mongo
from adapters.services import Service, Services


class Audit(Service):
    INDEXES = (IndexModel(["workspace", "at", "_id"]),)

    def __init__(self, services: Services) -> None:
        self.collection = services.get(Mongo).own("audit")

    async def add(self, workspace: str, by: str, action: str, *, flow: str | None = None, detail: str = "") -> None:
        entry = {"workspace": workspace, "by": by, "action": action, "flow": flow, "detail": detail}
        await self.collection.insert_one({"_id": str(ObjectId()), "format": STORED_FORMAT, "at": now_ms(), **entry})
