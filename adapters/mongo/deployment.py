"""The one document that says which Temporal namespace this database belongs to, and when a worker last used it."""

from contextlib import suppress

from pymongo.errors import DuplicateKeyError

from adapters.clock import now_ms
from adapters.mongo.connection import STORED_FORMAT, Mongo
from adapters.mongo.stored import Stored
from adapters.services import Service, Services

_ID = {"_id": "temporal"}


class Binding(Stored):
    namespace: str
    namespace_id: str
    """A namespace that is made again under the same name has another id."""
    heartbeats: int = 0
    """It only grows, so a worker that finds a smaller number than it wrote knows that the database was restored."""
    alive_at: int
    """The last heartbeat. In a restored database, it is about when the copy was taken."""
    restored: bool = False


class Deployment(Service):
    def __init__(self, services: Services) -> None:
        self._collection = services.get(Mongo).own("deployment")

    async def binding(self) -> Binding | None:
        found = await self._collection.find_one(_ID)
        return Binding.model_validate(found) if found else None

    async def bind_if_unbound(self, namespace: str, namespace_id: str) -> None:
        with suppress(DuplicateKeyError):
            await self._collection.insert_one(_ID | _bound_to(namespace, namespace_id))

    async def rebind(self, namespace: str, namespace_id: str) -> None:
        change = {"$set": _bound_to(namespace, namespace_id), "$unset": {"restored": ""}}
        await self._collection.update_one(_ID, change, upsert=True)

    async def heartbeat(self, seen: Binding) -> int:
        """Add a heartbeat, and return a number that the stored count is now sure to have reached."""
        unchanged = _ID | {"namespaceId": seen.namespace_id, "restored": None}
        change = {"$set": {"aliveAt": now_ms()}, "$inc": {"heartbeats": 1}}
        return seen.heartbeats + (await self._collection.update_one(unchanged, change)).matched_count

    async def mark_restored(self) -> None:
        await self._collection.update_one(_ID, {"$set": {"restored": True}})


def _bound_to(namespace: str, namespace_id: str) -> dict[str, object]:
    return {"format": STORED_FORMAT, "namespace": namespace, "namespaceId": namespace_id, "aliveAt": now_ms()}
