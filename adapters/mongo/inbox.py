"""Every event, journaled before it is acknowledged. Routers lease them; instances read theirs straight from here."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from bson import Timestamp
from pymongo import IndexModel, InsertOne

from adapters import tracing
from adapters.batching import Batcher, Tick
from adapters.clock import now_ms
from adapters.lanes import Lane
from adapters.mongo import leases
from adapters.mongo.batched import Batched, Written
from adapters.mongo.bell import Bell
from adapters.mongo.connection import STORED_FORMAT, Document, Mongo
from adapters.sealing import Sealer
from adapters.services import Service, Services
from genjin import limits
from genjin.durations import HOUR
from genjin.events import Event, key_text
from genjin.jsondata import digest, from_text, to_bytes, to_text
from genjin.machine.state import Cursor
from genjin.matching import CUSTOMER, Subscription, event_tokens

_BULK_FROM = 200
_ANY_LIMIT = 100
_PAGE_EVENTS = 200
_PAGE_BYTES = 256 * limits.KIB
_PUBLIC = dict.fromkeys(("id", "type", "time", "data", "source", "stored", "position", "onlyFlow"), True)


def event_key(workspace: str, event_id: str) -> str:
    return digest(workspace, event_id)


def customer_of(event: Event) -> str | None:
    """As it is indexed, for finding everything about one customer."""
    text = key_text(event.data.get(CUSTOMER))
    return text[: limits.ID_BYTES] if text else None


def event_from(document: Document) -> Event:
    """Without its private part."""
    return Event(
        id=document["id"],
        type=document["type"],
        time=document["time"],
        data=from_text(document["data"]),
        source=document["source"],
        only_flow=document.get("onlyFlow"),
        stored=document["stored"],
        position=document["position"].time << 32 | document["position"].inc,
    )


def position_at(time: int) -> Timestamp:
    """A position before that of any event stored since `time`, with room for MongoDB's clock to differ."""
    return Timestamp(max(0, (time - HOUR) // 1000), 1)


class Inbox(Service):
    INDEXES = (
        leases.queue_index("position"),
        IndexModel(["tokens", "position"]),
        IndexModel(["position"]),
        IndexModel(["customer", "workspace", "position"], partialFilterExpression={"customer": {"$exists": True}}),
    )

    def __init__(self, services: Services) -> None:
        mongo = services.get(Mongo)
        self.collection = mongo.own("inbox")
        self._batched = Batched(services, self.collection)
        self._routing = mongo.own("inbox", journaled=False)
        self._any_with = Batcher(self._find_any, services.get(Tick))
        self._sealer = services.get(Sealer)
        self._bell = services.get(Bell)

    async def store(self, workspace: str, events: Sequence[Event]) -> int:
        """Journal the events in order, and return how many were new. An id that the inbox has is dropped."""
        now = now_ms()
        lane: Lane = "bulk" if len(events) >= _BULK_FROM or any(event.only_flow for event in events) else "live"
        writes = [self._batched.write(InsertOne(self._document(workspace, event, lane, now))) for event in events]
        written = [await writes[0]] if len(writes) == 1 else await asyncio.gather(*writes)
        self._bell.ring(f"events.{lane}")
        if repeats := [event for event, result in zip(events, written, strict=True) if result is Written.DUPLICATE]:
            await asyncio.gather(*(self._batched.confirm_repeat(event_key(workspace, event.id)) for event in repeats))
        return sum(result is not Written.DUPLICATE for result in written)

    def _document(self, workspace: str, event: Event, lane: Lane, now: int) -> Document:
        document = {
            "_id": event_key(workspace, event.id),
            # MongoDB replaces an empty timestamp with its own, so the order does not rest on the bridges' clocks.
            "position": Timestamp(0, 0),
            "format": STORED_FORMAT,
            "workspace": workspace,
            "id": event.id,
            "type": event.type,
            # A trigger dated in the future would hide every void until then.
            "time": min(event.time, now),
            # As text, since BSON has no room for long integers or for every key.
            "data": to_text(event.data),
            "source": event.source,
            "stored": now,
            "tokens": event_tokens(workspace, event),
            "queue": lane,
            "due": now,
            **tracing.context_to_store(),
        }
        optional = {
            "customer": customer_of(event),
            "onlyFlow": event.only_flow,
            "private": self._sealer.seal(to_bytes(event.private)) if event.private else None,
        }
        return document | {name: value for name, value in optional.items() if value}

    async def unconsumed(self, subscription: Subscription, cursor: Cursor) -> tuple[list[Event], bool]:
        """The next events that reach an instance, in order, and whether there are more."""
        tokens = subscription.tokens()
        if not cursor.seen and not await self._any_with.submit(tokens):
            return [], False
        after = max(position_at(subscription.since), Timestamp(cursor.floor >> 32, cursor.floor & 0xFFFFFFFF))
        query = {
            "tokens": {"$in": tokens},
            "position": {"$gt": after},
            "time": {"$gte": subscription.since},
            "id": {"$nin": [subscription.trigger_id, *cursor.seen]},
        }
        events: list[Event] = []
        size = 0
        found = self.collection.find(query, _PUBLIC, sort=[("position", 1)], hint="tokens_1_position_1")
        async for document in found:
            if len(events) >= _PAGE_EVENTS or size >= _PAGE_BYTES:
                await found.close()
                return events, True
            if subscription.reaches(event := event_from(document)):
                events.append(event)
                size += len(document["data"].encode())
        return events, False

    async def _find_any(self, asked: list[list[int]]) -> list[bool]:
        """Most instances have no events at all, and one query says so for many of them."""
        if len(asked) == 1:
            return [True]
        query = {"tokens": {"$in": [token for tokens in asked for token in tokens]}}
        found = await self.collection.find(query, {"tokens": True}, limit=_ANY_LIMIT).to_list(None)
        present = {token for document in found for token in document["tokens"]}
        return [len(found) == _ANY_LIMIT or not present.isdisjoint(tokens) for tokens in asked]

    async def recorded(self, workspace: str, since: int | None = None) -> AsyncIterator[Event]:
        """Every event that the inbox still has, in the order in which they were stored."""
        query: Document = {"workspace": workspace}
        if since is not None:
            query |= {"position": {"$gt": position_at(since)}, "stored": {"$gte": since}}
        found = self.collection.find(query, _PUBLIC, sort=[("position", 1)], batch_size=2000)
        while page := await found.to_list(2000):
            for document in page:
                yield event_from(document)

    async def take(self, lane: Lane, limit: int) -> list[Document]:
        taken = await leases.take(self._routing, lane, "position", limit)
        return sorted(taken, key=lambda document: document["position"])

    async def routed(self, keys: Sequence[str]) -> None:
        if keys:
            await self._routing.update_many({"_id": {"$in": keys}}, {"$unset": leases.DONE})

    async def again(self, key: str, lane: Lane, after_ms: int, **remember: object) -> None:
        await self._routing.update_one({"_id": key}, {"$set": {"queue": lane, "due": now_ms() + after_ms, **remember}})
        self._bell.ring_here(f"events.{lane}", after_ms + 1)
