"""Who changed what, and when."""

from bson import ObjectId
from pymongo import IndexModel

from adapters.clock import now_ms
from adapters.mongo.connection import STORED_FORMAT, Mongo
from adapters.mongo.filters import AuditFilter
from adapters.mongo.paging import between, equal, page
from adapters.mongo.stored import Stored
from adapters.services import Service, Services


class AuditEntry(Stored):
    at: int
    by: str
    action: str
    flow: str | None
    detail: str


class Audit(Service):
    INDEXES = (IndexModel(["workspace", "at", "_id"]),)

    def __init__(self, services: Services) -> None:
        self.collection = services.get(Mongo).own("audit")

    async def add(self, workspace: str, by: str, action: str, *, flow: str | None = None, detail: str = "") -> None:
        entry = {"workspace": workspace, "by": by, "action": action, "flow": flow, "detail": detail}
        await self.collection.insert_one({"_id": str(ObjectId()), "format": STORED_FORMAT, "at": now_ms(), **entry})

    async def page(
        self, workspace: str, wanted: AuditFilter, *, limit: int, after: str | None
    ) -> tuple[list[AuditEntry], str | None]:
        """The latest first."""
        query = {"workspace": workspace} | equal(flow=wanted.flow) | between("at", wanted.since, wanted.until)
        found, more = await page(self.collection, query, None, by="at", limit=limit, after=after, newest_first=True)
        return [AuditEntry.model_validate(document) for document in found], more
