"""Bad messages, failed jobs and events that cannot be routed. Each is kept until it is redriven or discarded."""

from collections.abc import Sequence

from pydantic import Field
from pymongo import IndexModel

from adapters.clock import now_ms
from adapters.mongo.connection import STORED_FORMAT, Document, Mongo
from adapters.mongo.filters import LetterFilter, LetterKind
from adapters.mongo.paging import between, equal, page
from adapters.mongo.stored import Stored
from adapters.services import Service, Services
from genjin.errors import NotFound


class DeadLetter(Stored):
    id: str = Field(alias="_id")
    workspace: str
    kind: LetterKind
    reason: str
    at: int
    redrives: int = 0
    type: str | None = None
    instance: str | None = None
    message_id: str | None = None
    size: int | None = Field(default=None, alias="bytes")
    body: bytes | None = None
    """The message, sealed."""


class DeadLetters(Service):
    INDEXES = (IndexModel(["workspace", "status", "at", "_id"]),)

    def __init__(self, services: Services) -> None:
        self.collection = services.get(Mongo).own("dead_letters")

    async def add(self, letter_id: str, workspace: str, kind: LetterKind, reason: str, **details: object) -> None:
        """A letter that was redriven and fails again is opened again, under the same id."""
        values = {"format": STORED_FORMAT, "workspace": workspace, "kind": kind, "reason": reason, **details}
        await self.collection.update_one(
            {"_id": letter_id}, {"$set": values | {"status": "open", "at": now_ms()}}, upsert=True
        )
        # Slow to import, and the commands that only read dead letters do not need it.
        from adapters.dead_letter_signals import signal_added

        # The other details are left out, since the message itself is among them.
        signal_added(letter_id, workspace, kind, reason, type=details.get("type"), instance=details.get("instance"))

    async def redriven(self, letter_id: str, begun: int) -> None:
        """Close the letter, unless it has already failed again since the redrive was `begun`."""
        change = {"$set": {"status": "redriven"}, "$inc": {"redrives": 1}}
        await self.collection.update_one({"_id": letter_id, "at": {"$lte": begun}}, change)

    async def discard(self, letter: DeadLetter) -> bool:
        """Return False, and discard nothing, if the letter has changed since it was read."""
        as_seen = {"_id": letter.id, "status": "open", "at": letter.at}
        return (await self.collection.update_one(as_seen, {"$set": {"status": "discarded"}})).modified_count == 1

    async def one(self, workspace: str, letter_id: str) -> DeadLetter:
        if found := await self.collection.find_one(_query(workspace, LetterFilter(id=letter_id))):
            return DeadLetter.model_validate(found)
        raise NotFound(f"the workspace {workspace} has no open dead letter {letter_id}")

    async def page(
        self, workspace: str, wanted: LetterFilter, *, limit: int, after: str | None
    ) -> tuple[list[DeadLetter], str | None]:
        """The open ones, oldest first, without their bodies."""
        query = _query(workspace, wanted)
        found, more = await page(self.collection, query, {"body": False}, by="at", limit=limit, after=after)
        return [DeadLetter.model_validate(document) for document in found], more

    async def count(self, workspace: str, wanted: LetterFilter) -> int:
        return await self.collection.count_documents(_query(workspace, wanted))

    async def count_all(self) -> int:
        return await self.collection.count_documents({"status": "open"})

    async def open_among(self, ids: Sequence[str]) -> set[str]:
        return set(await self.collection.distinct("_id", {"_id": {"$in": ids}, "status": "open"}))

    async def open_events(self) -> list[str]:
        return await self.collection.distinct("_id", {"kind": "event", "status": "open"})

    async def purge(self, before: int) -> None:
        await self.collection.delete_many({"status": {"$ne": "open"}, "at": {"$lt": before}})


def _query(workspace: str, wanted: LetterFilter) -> Document:
    query = equal(workspace=workspace, status="open", _id=wanted.id, kind=wanted.kind, type=wanted.type)
    return query | between("at", wanted.since, wanted.until)
