"""Customer-service messages that nobody has answered yet, each with the time at which it is due to go to a person.

There is one document for each message, and it has `due` only while the message waits. The document stays after that,
so that a message which is read from WeCom again does not wait again. Times are by MongoDB's clock, since the workers'
clocks may differ.
"""

import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass

from pymongo import IndexModel, ReturnDocument, UpdateOne

from adapters.mongo.connection import STORED_FORMAT, Document
from adapters.services import Services
from adapters.wecom.store import Store
from genjin.durations import DAY, SECOND
from genjin.jsondata import digest

# WeCom gives out a message for three days.
_KEEP = 4 * DAY
_LEASE = 15 * SECOND
_NOW = {"$toLong": "$$NOW"}
_WAITING = {"due": {"$exists": True}}
_STOP_WAITING = {"$unset": {"due": "", "lease": ""}}


@dataclass(frozen=True, slots=True)
class Conversation:
    workspace: str
    account: str
    customer: str


@dataclass(frozen=True, slots=True)
class DueMessage:
    id: str
    conversation: Conversation
    lease: str
    overdue_ms: int
    was_postponed: bool


def _in(duration: int) -> Document:
    return {"$add": [_NOW, duration]}


class UnansweredMessages(Store):
    INDEXES = (
        IndexModel(["due"], partialFilterExpression=_WAITING),
        IndexModel(["customer", "workspace", "account"]),
        IndexModel("dropAt", expireAfterSeconds=0),
    )

    def __init__(self, services: Services) -> None:
        super().__init__(services, "kf_unanswered")

    async def add(self, messages: Mapping[str, Conversation], wait: int) -> None:
        """The messages are given by id. One that is known already is left as it is."""
        times = {"due": _in(wait), "dropAt": {"$add": ["$$NOW", _KEEP]}}
        writes = []
        for message_id, conversation in messages.items():
            new = {"$mergeObjects": [{"$literal": {"format": STORED_FORMAT, **asdict(conversation)}}, times]}
            unless_known = [{"$replaceWith": {"$cond": ["$format", "$$ROOT", new]}}]
            writes.append(UpdateOne({"_id": digest(conversation.workspace, message_id)}, unless_known, upsert=True))
        if writes:
            await (await self.indexed()).bulk_write(writes, ordered=False)

    @asynccontextmanager
    async def answering(self, conversation: Conversation, answer: str) -> AsyncIterator[None]:
        """If the block succeeds, the messages that were waiting when this answer was first tried wait no longer."""
        of_conversation = asdict(conversation)
        # A later attempt may only be finding out that the first one was sent, so it answers nothing newer.
        if not await self.collection.find_one(of_conversation | {"answers": answer}, {"_id": True}):
            await self.collection.update_many(of_conversation | _WAITING, {"$addToSet": {"answers": answer}})
        answered = of_conversation | _WAITING | {"answers": answer}
        # This stops a hand-over that has begun, and keeps another from beginning during the call.
        await self.collection.update_many(
            answered, [{"$set": {"due": {"$max": ["$due", _in(_LEASE)]}}}, {"$unset": "lease"}]
        )
        yield
        await self.collection.update_many(answered, _STOP_WAITING)

    async def take_due(self, workspaces: Sequence[str]) -> DueMessage | None:
        """If the worker dies with it, the message is due again when the lease ends."""
        due = _WAITING | {"workspace": {"$in": workspaces}, "$expr": {"$lte": ["$due", _NOW]}}
        # Usually none is due, and a read says so more cheaply than a journaled write.
        if not await self.collection.find_one(due, {"_id": True}):
            return None
        lease = {"lease": secrets.token_hex(8), "due": _in(_LEASE), "overdue": {"$subtract": [_NOW, "$due"]}}
        taken = await self.collection.find_one_and_update(
            due, [{"$set": lease}], sort=[("due", 1)], return_document=ReturnDocument.AFTER
        )
        if not taken:
            return None
        conversation = Conversation(taken["workspace"], taken["account"], taken["customer"])
        return DueMessage(taken["_id"], conversation, taken["lease"], taken["overdue"], taken.get("postponed", False))

    async def is_still_due(self, message: DueMessage) -> bool:
        """False if a flow has begun to answer since it was taken, or another worker has it now."""
        return bool(await self.collection.find_one({"_id": message.id, "lease": message.lease}, {"_id": True}))

    async def postpone(self, message: DueMessage, wait: int) -> None:
        later = [{"$set": {"due": _in(wait), "postponed": True}}]
        await self.collection.update_one({"_id": message.id, "lease": message.lease}, later)

    async def waiting_in(self, conversation: Conversation) -> list[str]:
        return await self.collection.distinct("_id", asdict(conversation) | _WAITING)

    async def stop_waiting(self, ids: Sequence[str]) -> None:
        await self.collection.update_many({"_id": {"$in": ids}}, _STOP_WAITING)
