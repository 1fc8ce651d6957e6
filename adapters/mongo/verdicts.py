"""Why a trigger started nothing. Kept so that `why` can say it, and so that a redelivery is not judged again."""

from collections import Counter
from collections.abc import Sequence

from pydantic import Json
from pymongo import IndexModel, InsertOne

from adapters.clock import now_ms
from adapters.mongo.batched import Batched
from adapters.mongo.connection import STORED_FORMAT, Document, Mongo, aggregate, long_operation
from adapters.mongo.inbox import customer_of
from adapters.mongo.paging import between
from adapters.mongo.stored import Stored
from adapters.services import Service, Services
from genjin.events import Event
from genjin.jsondata import JsonObject, digest, to_text
from genjin.routing import Refusal


class Verdict(Stored):
    flow: str
    event_id: str
    reason: str
    detail: str
    values: Json[JsonObject]
    at: int


class Verdicts(Service):
    INDEXES = (IndexModel(["customer", "workspace", "at"]), IndexModel(["workspace", "flow", "at"]), IndexModel(["at"]))

    def __init__(self, services: Services) -> None:
        self.collection = services.get(Mongo).own("verdicts")
        self._batched = Batched(services, self.collection, {"_id": True})

    async def record(self, workspace: str, event: Event, refusal: Refusal) -> None:
        verdict = {
            "_id": _key(workspace, event, refusal.flow),
            "format": STORED_FORMAT,
            "workspace": workspace,
            "flow": refusal.flow,
            "eventId": event.id,
            "eventType": event.type,
            "customer": customer_of(event),
            "reason": refusal.reason,
            "detail": refusal.detail,
            "values": to_text(refusal.values),
            "at": now_ms(),
        }
        await self._batched.write(InsertOne(verdict))

    async def exists(self, workspace: str, event: Event, flow: str) -> bool:
        return await self._batched.read(_key(workspace, event, flow)) is not None

    async def of_customer(self, workspace: str, customer: str, *, limit: int) -> list[Verdict]:
        """The latest first."""
        found = self.collection.find({"customer": customer, "workspace": workspace}, sort=[("at", -1)], limit=limit)
        return [Verdict.model_validate(document) async for document in found]

    async def of_events(self, workspace: str, events: Sequence[Event]) -> list[Verdict]:
        """For events that name no customer."""
        since, ids = min(event.stored for event in events), [event.id for event in events]
        query = {"customer": None, "workspace": workspace, "at": {"$gte": since}, "eventId": {"$in": ids}}
        return [Verdict.model_validate(document) async for document in self.collection.find(query)]

    async def count_by_reason(self, workspace: str, flow: str, since: int | None, until: int | None) -> Counter[str]:
        pipeline: list[Document] = [
            {"$match": {"workspace": workspace, "flow": flow} | between("at", since, until)},
            {"$group": {"_id": "$reason", "count": {"$sum": 1}}},
        ]
        return Counter({group["_id"]: group["count"] for group in await aggregate(self.collection, pipeline)})

    async def purge(self, before: int) -> None:
        with long_operation():
            await self.collection.delete_many({"at": {"$lt": before}})


def _key(workspace: str, event: Event, flow: str) -> str:
    return digest(workspace, event.id, event.stored, flow)
