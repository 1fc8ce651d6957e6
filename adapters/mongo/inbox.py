"""Every event, journaled before it is acknowledged. Routers lease them; instances read theirs straight from here."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from bson import Timestamp
from pymongo import IndexModel, InsertOne
from pymongo.asynchronous.cursor import AsyncCursor

from adapters import tracing
from adapters.batching import Batcher, Tick
from adapters.checkpoints import checkpoint
from adapters.clock import now_ms
from adapters.lanes import Lane
from adapters.mongo import leases
from adapters.mongo.batched import Batched, Written
from adapters.mongo.connection import STORED_FORMAT, Document, Mongo, long_operation
from adapters.mongo.customers import Customers, alias_key
from adapters.mongo.notices import WorkNotices
from adapters.mongo.opt_outs import OptOuts
from adapters.sealing import Sealer
from adapters.services import Service, Services
from genjin import limits
from genjin.customers.aliases import Alias
from genjin.customers.opt_outs import choice_in, opt_out_by_reply
from genjin.durations import HOUR, SECOND
from genjin.events import CUSTOMER, EMPLOYEE, Event, comparable, key_text
from genjin.jsondata import JsonObject, digest, from_text, to_bytes, to_text
from genjin.machine.state import Cursor
from genjin.matching import Subscription, event_match_keys

_BULK_FROM = 200
_PAGE_EVENTS = 200
_PAGE_BYTES = 256 * limits.KIB
_UNROUTED = {"queue": {"$in": ["live", "bulk"]}, "onlyFlow": {"$exists": False}}
_ROUTING = leases.WorkQueue("position")
_PUBLIC = ("id", "type", "time", "data", "source", "stored", "position", "onlyFlow", "undated", "causes")


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredEvent:
    """An event, with what the inbox knows about its routing."""

    key: str
    workspace: str
    event: Event
    """Without its private part."""
    private: bytes | None
    match_keys: list[int]
    traceparent: str | None
    queue: Lane | None
    """None once it is routed."""
    tries: int
    """How often it was taken for routing before."""
    failures: int
    """How many of those tries raised an error. The others were put off, or cut short."""
    redriven: bool

    @classmethod
    def of(cls, document: Document) -> StoredEvent:
        return cls(
            key=document["_id"],
            workspace=document["workspace"],
            event=event_from(document),
            private=document.get("private"),
            match_keys=document["tokens"],
            traceparent=document.get("traceparent"),
            queue=document.get("queue"),
            tries=document.get("tries", 0),
            failures=document.get("failures", 0),
            redriven=document.get("redriven", False),
        )


def event_key(workspace: str, event_id: str) -> str:
    return digest(workspace, event_id)


def customer_of(event: Event) -> str | None:
    """The event's customer id in its indexed form, by which everything about a customer is found."""
    text = key_text(event.data.get(CUSTOMER))
    return text[: limits.ID_BYTES] if text else None


def employee_of(event: Event) -> str | None:
    """The event's employee id, in the form in which it is indexed and compared."""
    text = comparable(EMPLOYEE, event.data.get(EMPLOYEE))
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
        campaign=document.get("campaign"),
        stored=document["stored"],
        position=_number(document["position"]),
        dated="undated" not in document,
        causes=[(kind, event_id) for kind, event_id in document.get("causes", ())],
    )


class Inbox(Service):
    INDEXES = (
        _ROUTING.index(),
        IndexModel(["tokens", "position"]),
        IndexModel(["position"]),
        IndexModel(["employee", "workspace", "type"], partialFilterExpression={"queue": "bulk"}),
        IndexModel(["customer", "workspace", "position"], partialFilterExpression={"customer": {"$exists": True}}),
        IndexModel(["unknownAliases"], sparse=True),
    )

    def __init__(self, services: Services) -> None:
        self._mongo = services.get(Mongo)
        self.collection = self._mongo.own("inbox")
        self._batched = Batched(services, self.collection)
        self._unjournaled = self._mongo.own("inbox", journaled=False)
        self._may_have_events = Batcher(self._find_any, services.get(Tick))
        self._sealer = services.get(Sealer)
        self._notices = services.get(WorkNotices)
        self._services = services
        self._customers = services.get(Customers)
        self._opt_outs = services.get(OptOuts)
        self._unrouted_of = Batcher(self._find_unrouted, services.get(Tick))

    async def store(self, workspace: str, events: Sequence[Event]) -> int:
        """Journal the events in order, and return how many were new. An id that the inbox has is dropped.

        An event that names its customer by an alias gets their `customerId`. An opt-out holds from before its event is
        written, and an opt-in only from after, so that a crash in between never lets a message through.
        """
        await self._mongo.connect()
        if any(self._to_resolve(workspace, event) for event in events):
            events = await asyncio.gather(*(self._with_customer(workspace, event) for event in events))
        now, words = now_ms(), self._services.settings.workspace(workspace).opt_out_words
        given = [_as_stored(event, now) for event in events]
        raised = [opt_out for event in given if (opt_out := opt_out_by_reply(event, words))]
        choices = [choice for event in (*given, *raised) if (choice := choice_in(event))]
        if choices:
            await self._opt_outs.record_ahead(workspace, (choice for choice in choices if choice.opts_out))
            checkpoint("opted out", choices[0].customer)
        lane: Lane = "bulk" if len(given) >= _BULK_FROM or any(event.only_flow for event in given) else "live"
        are_new = await self._insert(workspace, [*given, *raised], lane, now)
        checkpoint("stored", customer_of(given[0]) if given else None)
        if choices:
            await self._opt_outs.record(workspace, filter(None, map(choice_in, compress([*given, *raised], are_new))))
        return sum(are_new[: len(given)])

    async def _insert(self, workspace: str, events: Sequence[Event], lane: Lane, now: int) -> list[bool]:
        """For each event, whether it was new."""
        waiting = {"queue": lane, "due": now, **tracing.context_to_store()}
        writes = [self._batched.write(InsertOne(self._document(workspace, event) | waiting)) for event in events]
        written = [await writes[0]] if len(writes) == 1 else await asyncio.gather(*writes)
        self._notices.announce(f"events.{lane}")
        if repeats := [event for event, result in zip(events, written, strict=True) if result is Written.DUPLICATE]:
            await asyncio.gather(*(self._batched.confirm_repeat(event_key(workspace, event.id)) for event in repeats))
        return [result is not Written.DUPLICATE for result in written]

    def _to_resolve(self, workspace: str, event: Event) -> list[Alias]:
        return self._services.settings.workspace(workspace).alias_rules.to_resolve(event.data)

    async def _with_customer(self, workspace: str, event: Event) -> Event:
        aliases = self._to_resolve(workspace, event)
        owner = await self._customers.owner(workspace, aliases) if aliases else None
        return replace(event, data=event.data | {CUSTOMER: owner}) if owner else event

    async def put_back(self, workspace: str, event: Event) -> None:
        """An event that was routed before a restore lost it. With its id here again, a repeat of it is dropped."""
        if choice := choice_in(
            opt_out_by_reply(event, self._services.settings.workspace(workspace).opt_out_words) or event
        ):
            await self._opt_outs.record(workspace, [choice])
        if customer := customer_of(event):
            await self._customers.change(workspace, customer, lambda record: record.take_event(event))
        document = self._document(workspace, event) | {"position": _timestamp(event.position)}
        if await self._batched.write(InsertOne(document)) is Written.DUPLICATE:
            await self._batched.confirm_repeat(event_key(workspace, event.id))

    def _document(self, workspace: str, event: Event) -> Document:
        document = {
            "_id": event_key(workspace, event.id),
            # MongoDB replaces an empty timestamp with its own, which gives all events one order.
            "position": Timestamp(0, 0),
            "format": STORED_FORMAT,
            "workspace": workspace,
            "id": event.id,
            "type": event.type,
            "time": event.time,
            # As text, since BSON has no room for long integers or for every key.
            "data": to_text(event.data),
            "source": event.source,
            "stored": event.stored,
            # The match keys.
            "tokens": event_match_keys(workspace, event),
        }
        optional = {
            "customer": customer_of(event),
            "employee": employee_of(event),
            "unknownAliases": [alias_key(workspace, alias) for alias in self._to_resolve(workspace, event)],
            "onlyFlow": event.only_flow,
            "campaign": event.campaign,
            "undated": not event.dated,
            "causes": event.causes,
            "private": self._sealer.seal(to_bytes(event.private)) if event.private else None,
        }
        return document | {name: value for name, value in optional.items() if value}

    # What instances read.

    async def unconsumed(self, subscription: Subscription, cursor: Cursor) -> tuple[list[Event], bool]:
        """The next events that reach an instance, in order, and whether there are more."""
        match_keys, consumed = (
            subscription.match_keys(),
            [subscription.trigger_id, *subscription.cause_ids, *cursor.seen],
        )
        if not await self._may_have_events.submit((match_keys, consumed)):
            return [], False
        query = {
            "tokens": {"$in": match_keys},
            "position": {"$gt": max(_position_before(subscription.since), _timestamp(cursor.floor))},
            "$or": [
                {"time": {"$gte": subscription.since}},
                {"undated": True, "position": {"$gt": _timestamp(subscription.trigger_position)}},
            ],
            "id": {"$nin": consumed},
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

    async def _find_any(self, asked: list[tuple[list[int], list[str]]]) -> list[bool]:
        """Most instances have no new events, and one query says so for many of them."""
        if len(asked) == 1:
            return [True]
        query, most = (
            {"tokens": {"$in": [match_key for match_keys, _ in asked for match_key in match_keys]}},
            100 + 4 * len(asked),
        )
        found = await self.collection.find(query, ["tokens", "id"], limit=most, batch_size=most).to_list()
        ids_by_key: dict[int, set[str]] = {}
        for document in found:
            for match_key in document["tokens"]:
                ids_by_key.setdefault(match_key, set()).add(document["id"])
        return [
            len(found) == most
            or any(ids_by_key[match_key].difference(ids) for match_key in match_keys if match_key in ids_by_key)
            for match_keys, ids in asked
        ]

    # What customers' records are kept from.

    async def unrouted_of(self, workspace: str, customer: str) -> list[Event]:
        return await self._unrouted_of.submit((workspace, customer[: limits.ID_BYTES]))

    async def _find_unrouted(self, asked: list[tuple[str, str]]) -> list[list[Event]]:
        events: dict[tuple[str, str], list[Event]] = {pair: [] for pair in asked}
        query = _UNROUTED | {"customer": {"$in": [customer for _, customer in events]}}
        for document in await self.collection.find(query, [*_PUBLIC, "workspace", "customer"]).to_list():
            events.get((document["workspace"], document["customer"]), []).append(event_from(document))
        return [events[pair] for pair in asked]

    def unrouted(self, workspace: str) -> AsyncIterator[list[StoredEvent]]:
        """The events that still wait for a router, without the rows of enrolments."""
        return _pages(self.collection.find(_UNROUTED | {"workspace": workspace, "stored": {"$lte": now_ms()}}))

    async def of_format_1(self, *, after: int) -> AsyncIterator[list[StoredEvent]]:
        """The events of format 1 in every workspace, from that position on."""
        while True:
            query = {"position": {"$gt": _timestamp(after)}, "format": 1}
            with long_operation():
                found = await self.collection.find(query, sort=[("position", 1)], limit=_PAGE_EVENTS).to_list()
            if not found:
                return
            yield list(map(StoredEvent.of, found))
            after = _number(found[-1]["position"])

    # What routers do.

    async def take(self, lane: Lane, limit: int) -> list[StoredEvent]:
        taken, _ = await _ROUTING.take(self._unjournaled, lane, limit)
        return sorted(map(StoredEvent.of, taken), key=lambda stored: stored.event.position)

    async def routed(self, keys: Sequence[str]) -> None:
        if keys:
            await self._unjournaled.update_many({"_id": {"$in": keys}}, {"$unset": dict.fromkeys(leases.FIELDS, "")})

    async def route_later(self, stored: StoredEvent, delay: int, *, failed: bool = False) -> None:
        change = {"$set": {"due": now_ms() + delay}, "$inc": {"failures": int(failed)}}
        await self._unjournaled.update_one({"_id": stored.key, "queue": {"$exists": True}}, change)
        self._notices.announce_here(f"events.{stored.queue}", delay + 1)

    async def has_unrouted(self, workspace: str, types: Sequence[str], employee: str | None) -> bool:
        """Whether an event of those types still waits for a router. With an employee, only one that names them."""
        query: Document = {"workspace": workspace, "type": {"$in": types}} | (
            {"employee": employee} if employee else {}
        )
        return any([await self.collection.find_one(query | {"queue": lane}, ["_id"]) for lane in ("bulk", "live")])

    async def amend(self, stored: StoredEvent, data: JsonObject) -> None:
        """Fill in what the bridge could not know."""
        await self.collection.update_one({"_id": stored.key}, {"$set": {"data": to_text(data)}})

    async def redrive(self, key: str) -> None:
        values = {"queue": "bulk", "due": now_ms(), "failures": 0, "redriven": True}
        await self.collection.update_one({"_id": key}, {"$set": values})
        self._notices.announce("events.bulk")

    # What reports and retention do.

    async def by_key(self, keys: Sequence[str]) -> dict[str, StoredEvent]:
        found = await self.collection.find({"_id": {"$in": keys}}, batch_size=len(keys) + 1).to_list()
        return {document["_id"]: StoredEvent.of(document) for document in found}

    async def of_customer(
        self, workspace: str, customer: str, *, limit: int, types: Sequence[str] = ()
    ) -> list[StoredEvent]:
        """The latest first."""
        query: Document = {"customer": customer, "workspace": workspace} | ({"type": {"$in": types}} if types else {})
        return [
            StoredEvent.of(each) async for each in self.collection.find(query, sort=[("position", -1)], limit=limit)
        ]

    async def with_unknown_alias(self, workspace: str, aliases: Sequence[Alias], *, limit: int) -> list[StoredEvent]:
        """The events that named one of the aliases when no customer had it. The latest first."""
        query = {"unknownAliases": {"$in": [alias_key(workspace, alias) for alias in aliases]}}
        # Sorted here, since MongoDB might otherwise walk the whole inbox in order to find these few.
        found = [StoredEvent.of(each) async for each in self.collection.find(query)]
        return sorted(found, key=lambda stored: -stored.event.position)[:limit]

    async def of_type(self, kind: str, customers: Sequence[str]) -> list[StoredEvent]:
        """The events of that type in every workspace."""
        return [
            StoredEvent.of(each) async for each in self.collection.find({"customer": {"$in": customers}, "type": kind})
        ]

    async def since(self, workspace: str, kind: str, time: int) -> list[Event]:
        """The events of that type that were stored since `time`, and perhaps a few earlier ones."""
        query = {"workspace": workspace, "type": kind, "position": {"$gt": _position_before(time)}}
        with long_operation():
            return [event_from(each) async for each in self.collection.find(query)]

    async def recorded(self, workspace: str, since: int | None = None) -> AsyncIterator[Event]:
        """Every event that the inbox still has, in the order in which they were stored."""
        query: Document = {"workspace": workspace}
        if since is not None:
            query |= {"position": {"$gt": _position_before(since)}, "stored": {"$gte": since}}
        found = self.collection.find(query, _PUBLIC, sort=[("position", 1)], batch_size=2000)
        while page := await found.to_list(2000):
            for document in page:
                yield event_from(document)

    async def backlogs(self) -> dict[str, leases.Backlog]:
        return await leases.backlogs(self.collection, "stored")

    async def purge(self, stored_before: int, *, keep: Sequence[str]) -> None:
        old = {"position": {"$lt": Timestamp(max(0, stored_before // SECOND), 1)}}
        with long_operation():
            await self.collection.delete_many(old | {"queue": {"$exists": False}, "_id": {"$nin": keep}})


def _as_stored(event: Event, now: int) -> Event:
    # A trigger dated in the future would hide every void until then.
    return replace(event, stored=now, time=min(event.time, now) if event.dated or event.causes else now)


async def _pages(found: AsyncCursor[Document]) -> AsyncIterator[list[StoredEvent]]:
    while page := await found.to_list(_PAGE_EVENTS):
        yield list(map(StoredEvent.of, page))


def _position_before(time: int) -> Timestamp:
    """A position before that of any event stored since `time`, with room for a failover to another clock."""
    return Timestamp(max(0, (time - HOUR) // SECOND), 1)


def _number(position: Timestamp) -> int:
    return position.time << 32 | position.inc


def _timestamp(position: int) -> Timestamp:
    return Timestamp(position >> 32, position & 0xFFFFFFFF)
