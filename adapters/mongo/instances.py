"""The store of instances' records, as the engine uses it. `instance_search.py` has the queries of reports."""

import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from cachetools import TTLCache
from pymongo import IndexModel, InsertOne, UpdateOne

from adapters.clock import now_ms
from adapters.lanes import Lane
from adapters.mongo import leases, transitions
from adapters.mongo.batched import Batched, Written
from adapters.mongo.connection import BY_ID, STORED_FORMAT, Document, Mongo, aggregate, long_operation
from adapters.mongo.record import Record, RecordStatus
from adapters.mongo.transitions import Transition
from adapters.sealing import Sealer
from adapters.services import Service, Services
from genjin import limits
from genjin.events import Event
from genjin.jsondata import JsonObject, from_text
from genjin.machine.payloads import Progress

_OPEN = {"open": True}
_WITHOUT_TRACE = {"trace": False}
_WITHOUT_CONTENTS = {"trace": False, "state": False, "private": False}
_STATUS_FIELDS = {field.alias or name: True for name, field in RecordStatus.model_fields.items()}
_STARTS, _WAKES = leases.WorkQueue("createdAt"), leases.WorkQueue("_id", prefix="wake.")
_SPILL_EVERY = 20
_SPILL_BYTES = 32 * limits.KIB
_PAGE = 500


def _having(field: str) -> Document:
    return {field: {"$exists": True}}


@dataclass(frozen=True, slots=True)
class Sleeper:
    """An instance that is to be woken."""

    ref: str
    id: str
    why: str = ""
    listens: Sequence[int] = ()


class Instances(Service):
    INDEXES = (
        IndexModel(["id", "entry"], unique=True),
        IndexModel(["id"], name="one_open_entry", unique=True, partialFilterExpression=_OPEN),
        IndexModel(["caselessId", "caselessEntry"], unique=True, partialFilterExpression=_having("caselessId")),
        _STARTS.index(),
        _WAKES.index(),
        IndexModel(["listens", "_id"], partialFilterExpression=_having("listens")),
        IndexModel(["workspace", "kind", "createdAt", "_id"]),
        IndexModel(["workspace", "kind", "status", "flow", "createdAt", "_id"]),
        IndexModel(["customer", "workspace", "status", "createdAt", "_id"]),
        IndexModel(["workspace", "step", "status", "createdAt", "_id"]),
        IndexModel(["workspace", "alsoAt", "status", "createdAt", "_id"], partialFilterExpression=_having("alsoAt")),
        IndexModel(["workspace", "version", "flow", "createdAt", "_id"]),
        IndexModel(["workspace", "kind", "flow", "version", "status"], partialFilterExpression={"status": "running"}),
        IndexModel(["checkAt"], partialFilterExpression=_OPEN),
        IndexModel(["problem.kind", "workspace"], partialFilterExpression=_having("problem.kind")),
        IndexModel(["workspace", "flow"], name="paused", partialFilterExpression={"paused": True}),
        IndexModel(
            ["workspace", "flow", "employee", "movesAt", "nextDueAt"], partialFilterExpression=_having("movesAt")
        ),
        IndexModel(["purge", "endedAt"], partialFilterExpression=_having("purge")),
        IndexModel(["format"], partialFilterExpression={"format": 1}),
    )
    TRACE_INDEXES = (IndexModel(["ref", "revision"]),)

    def __init__(self, services: Services) -> None:
        mongo = services.get(Mongo)
        self.collection = mongo.own("instances")
        self.traces = mongo.own("traces")
        self._unjournaled = mongo.own("instances", journaled=False)
        self._records = Batched(services, self.collection, _WITHOUT_TRACE)
        self._statuses = Batched(services, self.collection, _STATUS_FIELDS)
        self._sealer = services.get(Sealer)
        self._just_started: TTLCache[str, Record] = TTLCache(
            16 * limits.MIB, ttl=10, getsizeof=lambda r: 4096 + len(r.trigger_json or "") + len(r.private or b"")
        )

    # Reading one.

    async def get(self, ref: str) -> Record | None:
        """Without its trace."""
        return _record(await self._records.read(ref))

    async def status(self, ref: str) -> RecordStatus | None:
        found = await self._statuses.read(ref)
        return RecordStatus.model_validate(found) if found else None

    async def as_started(self, ref: str) -> Record | None:
        """Good only for the fields that never change. A record that was just started here is not read again."""
        return self._just_started.get(ref) or await self.get(ref)

    def remember_start(self, record: Record) -> None:
        self._just_started[record.ref] = record

    async def latest(self, instance: str, caseless_id: str | None = None) -> Record | None:
        """The latest entry. With `caseless_id`, under any spelling of the employee's id."""
        query, order = ({"caselessId": caseless_id}, "caselessEntry") if caseless_id else ({"id": instance}, "entry")
        return _record(await self.collection.find_one(query, _WITHOUT_TRACE, sort=[(order, -1)]))

    def whole_trigger(self, record: Record) -> Event:
        private = from_text(self._sealer.open(record.private)) if record.private else {}
        return replace(record.trigger, private=private)

    # Changing.

    async def create(self, record: Record) -> bool:
        """False if this trigger, this entry's number or an open entry of the instance is there already."""
        return await self._records.write(InsertOne(record.to_document())) is not Written.DUPLICATE

    async def confirm_repeat(self, ref: str) -> None:
        await self._records.confirm_repeat(ref)

    async def apply(self, ref: str, transition: Transition) -> bool:
        """Whether its condition held."""
        query = {"_id": ref, **transition.only_if}
        result = await self.collection.update_one(query, transition.update(), hint=BY_ID)
        return result.matched_count == 1

    async def apply_batched(self, ref: str, transition: Transition) -> bool:
        """Shares a round trip with other writes, so False means only that its condition may not have held."""
        operation = UpdateOne({"_id": ref, **transition.only_if}, transition.update(), hint=BY_ID)
        return await self._records.write(operation) is Written.DONE

    async def apply_to_each(self, refs: Sequence[str], transition: Transition) -> int:
        return await self.apply_where({"_id": {"$in": refs}}, transition) if refs else 0

    async def apply_where(self, query: Document, transition: Transition) -> int:
        with long_operation():
            result = await self.collection.update_many({"$and": [query, transition.only_if]}, transition.update())
        return result.matched_count

    async def save(self, progress: Progress, *, with_ending: bool) -> bool:
        """True if it was surely written: the record is open, and no other run has got as far."""
        written = await self.apply_batched(progress.ref, transitions.save(progress, now_ms(), with_ending=with_ending))
        if progress.saved.revision % _SPILL_EVERY == 0 or len(progress.trace) > _SPILL_BYTES:
            await self._spill(progress.ref)
        return written

    # Traces.

    async def _spill(self, ref: str) -> None:
        found = await self.collection.find_one({"_id": ref}, {"trace": True})
        if parts := (found or {}).get("trace"):
            moved = [{"ref": ref, "format": STORED_FORMAT, **part} for part in parts]
            await self.traces.bulk_write(
                [UpdateOne({"_id": f"{ref}:{part['revision']}"}, {"$set": part}, upsert=True) for part in moved]
            )
            spilled = {"revision": {"$lte": parts[-1]["revision"]}}
            await self.collection.update_one({"_id": ref}, {"$pull": {"trace": spilled}, "$set": {"spilled": True}})

    async def trace(self, record: Record, *, most_parts: int = 0, and_matching: str | None = None) -> list[JsonObject]:
        """`record` must have been read with its trace.

        With `most_parts`, only that many of the latest spilled parts are read, and as many more that match the pattern.
        """
        parts = {part.revision: part.lines for part in record.trace}
        queries: list[Document] = [{}, {"lines": re.compile(and_matching)}] if and_matching else [{}]
        for query in queries if record.spilled else ():
            found = self.traces.find(query | {"ref": record.ref}, sort=[("revision", -1)], limit=most_parts)
            parts |= {part["revision"]: part["lines"] async for part in found}
        return [line for revision in sorted(parts) for line in from_text(parts[revision])]

    # Starting and waking workflows.

    async def take_unstarted(self, lane: Lane, limit: int) -> list[Record]:
        """The lease is journaled, and with it the record: no workflow starts for one that a crash could lose."""
        found, _ = await _STARTS.take(self.collection, lane, limit, _WITHOUT_TRACE)
        return _records(found)

    async def start_backlogs(self) -> dict[str, leases.Backlog]:
        return await leases.backlogs(self.collection, "createdAt")

    async def listening(self, match_keys: Sequence[int], *, limit: int) -> list[Sleeper]:
        found = self.collection.find(_listening(match_keys), ["id", "listens"], limit=limit, hint="listens_1__id_1")
        return [Sleeper(each["_id"], each["id"], listens=each["listens"]) for each in await found.to_list()]

    async def wake_listeners(self, match_keys: Sequence[int], why: str) -> None:
        await self.apply_where(_listening(match_keys), transitions.request_wake(why, now_ms(), lane="bulk"))

    async def any_about_to_send(
        self, workspace: str, flow: str, employee: str | None, due_ats: Sequence[int], by: int
    ) -> bool:
        """Whether an instance of the flow is moving or overdue, or falls due at one of those times by `by`."""
        moving = [{"movesAt": {"$lte": now_ms()}}, {"movesAt": {"$lte": by}, "nextDueAt": {"$in": due_ats}}]
        query = {"workspace": workspace, "flow": flow, **_having("movesAt"), "$or": moving}
        query |= {"status": "running", "problem": None} | ({"employee": employee} if employee else {})
        index = "workspace_1_flow_1_employee_1_movesAt_1_nextDueAt_1"
        return await self.collection.find_one(query, ["_id"], hint=index) is not None

    async def running_versions(self, workspace: str, flow: str) -> list[tuple[int, list[tuple[str, int]], int]]:
        """Each version and set of called flows' versions that instances run on, and how many do."""
        pipeline: list[Document] = [
            {"$match": _running(workspace, flow)},
            {"$group": {"_id": {"version": "$version", "pins": "$pins"}, "count": {"$sum": 1}}},
        ]
        return [
            (group["_id"]["version"], [(name, pin) for name, pin in group["_id"].get("pins") or ()], group["count"])
            for group in await aggregate(self.collection, pipeline)
        ]

    async def apply_to_running(
        self, workspace: str, flow: str, pins: list[tuple[str, int]], transition: Transition
    ) -> int:
        return await self.apply_where(_running(workspace, flow) | {"pins": pins or {"$in": [None, []]}}, transition)

    async def paused_flows(self) -> list[tuple[str, str]]:
        """The workspace and flow of instances that were held by a pause when they last saved."""
        pipeline: list[Document] = [
            {"$match": {"paused": True}},
            {"$group": {"_id": {"workspace": "$workspace", "flow": "$flow"}}},
        ]
        return [(each["_id"]["workspace"], each["_id"]["flow"]) for each in await aggregate(self.collection, pipeline)]

    async def wake_paused(self, workspace: str, flow: str) -> None:
        await self.apply_where({"workspace": workspace, "flow": flow}, transitions.release_from_pause(now_ms()))

    async def take_wakes(self, lane: Lane, limit: int) -> tuple[list[Sleeper], str]:
        found, lease = await _WAKES.take(self._unjournaled, lane, limit, {"id": True, "wake": True})
        return [Sleeper(each["_id"], each["id"], each["wake"]["why"]) for each in found], lease

    async def woken(self, refs: Sequence[str], lease: str) -> None:
        """A request that came during the lease has replaced it, and stays."""
        await self._unjournaled.update_many({"_id": {"$in": refs}, "wake.lease": lease}, {"$unset": {"wake": ""}})

    # Finding those that need repair, migration or deleting.

    async def overdue(self, now: int, limit: int) -> list[Record]:
        query = _OPEN | {"queue": {"$exists": False}, "checkAt": {"$lte": now}}
        return await self._brief(query, "checkAt", limit)

    async def open_with_ids(self, ids: Sequence[str]) -> list[Record]:
        return await self._brief(_OPEN | {"id": {"$in": ids}}, "id", len(ids))

    async def open_after(self, instance: str, limit: int) -> list[Record]:
        return await self._brief(_OPEN | {"id": {"$gt": instance}}, "id", limit)

    async def with_refs(self, refs: Sequence[str]) -> dict[str, Record]:
        """Without their states and traces."""
        return {record.ref: record for record in await self._brief({"_id": {"$in": refs}}, "_id", len(refs))}

    async def _brief(self, query: Document, order: str, limit: int) -> list[Record]:
        return _records(await self.collection.find(query, _WITHOUT_CONTENTS, sort=[(order, 1)], limit=limit).to_list())

    async def of_format_1(self) -> list[Record]:
        return _records(await self.collection.find({"format": 1}, _WITHOUT_TRACE, limit=_PAGE).to_list())

    async def migrate(self, ref: str, values: Document) -> bool:
        """False if the values clash with another record's."""
        operation = UpdateOne({"_id": ref, "format": 1}, {"$set": values | {"format": STORED_FORMAT}})
        return await self._records.write(operation) is not Written.DUPLICATE

    async def due_for_purge(self, part: Literal["ledger", "trace"], ended_before: int) -> AsyncIterator[list[str]]:
        found = self.collection.find({"purge": part, "endedAt": {"$lt": ended_before}}, ["_id"], batch_size=_PAGE)
        while page := await found.to_list(_PAGE):
            yield [each["_id"] for each in page]

    async def purge_traces(self, refs: Sequence[str]) -> None:
        await self.traces.delete_many({"ref": {"$in": refs}})
        await self.collection.delete_many({"_id": {"$in": refs}, "kind": "job"})
        await self.apply_to_each(refs, transitions.purge_trace())


def _running(workspace: str, flow: str) -> Document:
    return {"workspace": workspace, "kind": "flow", "flow": flow, "status": "running"}


def _listening(match_keys: Sequence[int]) -> Document:
    return {"listens": {"$in": match_keys, "$exists": True}}


def _record(document: Document | None) -> Record | None:
    return Record.model_validate(document) if document else None


def _records(documents: list[Document]) -> list[Record]:
    return [Record.model_validate(document) for document in documents]
