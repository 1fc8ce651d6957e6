"""Why a trigger started nothing. Kept so that `why` can say it, and so that a redelivery is not judged again."""

from pymongo import IndexModel, InsertOne

from adapters.clock import now_ms
from adapters.mongo.batched import Batched
from adapters.mongo.connection import STORED_FORMAT, Mongo
from adapters.mongo.inbox import customer_of
from adapters.services import Service, Services
from genjin.events import Event
from genjin.jsondata import digest, to_text
from genjin.routing import Refusal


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


def _key(workspace: str, event: Event, flow: str) -> str:
    return digest(workspace, event.id, event.stored, flow)
