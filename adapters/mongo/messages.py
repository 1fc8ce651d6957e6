"""One document for each message to a customer, with its status. Reports read them; nothing decides by them."""

import asyncio
from collections.abc import Sequence

from pydantic import Field
from pymongo import IndexModel, UpdateOne

from adapters.mongo.batched import Batched
from adapters.mongo.connection import STORED_FORMAT, Document, Mongo
from adapters.mongo.record import Record
from adapters.mongo.stored import Stored
from adapters.services import Service, Services
from genjin.machine.messages import Message, MessageStatus, Verdict


class StoredMessage(Stored):
    key: str = Field(alias="_id")
    workspace: str
    instance: str
    flow: str
    version: int
    step: str
    customer: str | None = None
    employee: str | None = None
    """In lower case, for finding and grouping."""
    employee_id: str | None = None
    """As the flow spelt it."""
    text: str = ""
    status: MessageStatus
    reason: str
    detail: str | None = None
    due_at: int
    sent_at: int | None = None


class Messages(Service):
    INDEXES = (
        IndexModel(["workspace", "dueAt", "_id"]),
        IndexModel(["workspace", "flow", "status", "dueAt", "_id"]),
        IndexModel(["workspace", "employee", "status", "dueAt", "_id"]),
        IndexModel(["customer", "workspace", "dueAt", "_id"]),
    )

    def __init__(self, services: Services) -> None:
        self.collection = services.get(Mongo).own("messages")
        self._batched = Batched(services, self.collection)

    async def put(self, record: Record, version: int, messages: Sequence[Message]) -> None:
        """A workflow may be behind the watcher of its task, so `waiting` never replaces another status."""
        await asyncio.gather(*(self._batched.write(_upsert(record, version, message)) for message in messages))

    async def settle(self, keys: Sequence[str], verdict: Verdict) -> None:
        """By the watcher of their task, so that reports need not wait for each workflow to wake."""
        values = {
            "status": verdict.status,
            "reason": verdict.reason,
            "detail": verdict.detail,
            "sentAt": verdict.sent_at,
        }
        only_if = {"status": "waiting"} if verdict.status == "waiting" else {}
        await self.collection.update_many({"_id": {"$in": keys}, **only_if}, {"$set": values})

    async def abandon(self, ref: str, why: str) -> None:
        """The instance's workflow is gone, and cannot say that its waiting messages will never go."""
        values = {"status": "withdrawn", "reason": why, "detail": None}
        await self.collection.update_many(_of_instance(ref) | {"status": "waiting"}, {"$set": values})

    async def purge(self, refs: Sequence[str]) -> None:
        if refs:
            await self.collection.delete_many({"$or": [_of_instance(ref) for ref in refs]})


def _of_instance(ref: str) -> Document:
    return {"_id": {"$gt": f"{ref}-", "$lt": f"{ref}."}}


def _upsert(record: Record, version: int, message: Message) -> UpdateOne:
    values: Document = {
        "format": STORED_FORMAT,
        "workspace": record.workspace,
        "instance": record.id,
        "flow": record.flow,
        "version": version,
        "step": message.step,
        "customer": message.customer_id,
        "employee": message.employee_id and message.employee_id.lower(),
        "employeeId": message.employee_id,
        "text": message.text,
        "status": message.status,
        "reason": message.reason,
        "detail": message.detail,
        "dueAt": message.due_at,
        "sentAt": message.sent_at,
    }
    only_if = {"status": "waiting"} if message.status == "waiting" else {}
    return UpdateOne({"_id": message.key, **only_if}, {"$set": values}, upsert=True)
