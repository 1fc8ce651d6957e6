"""One row per entry of an instance: what can be read with no worker, and after Temporal has forgotten it.

`open` is set until the workflow has done its last withdrawal; `status` may end before that.
`queue` is set while a workflow is still to be started for the row.
"""

from collections.abc import Sequence

from pymongo import IndexModel, InsertOne, UpdateOne

from adapters.clock import now_ms
from adapters.lanes import Lane
from adapters.mongo import leases
from adapters.mongo.batched import Batched, Written
from adapters.mongo.connection import STORED_FORMAT, Document, Mongo
from adapters.mongo.inbox import customer_of
from adapters.sealing import Sealer
from adapters.services import Service, Services
from genjin import limits
from genjin.events import Event
from genjin.jsondata import from_text, to_text
from genjin.language.definition import Definition
from genjin.machine.payloads import Progress
from genjin.machine.state import Status
from genjin.matching import Subscription

_OPEN = {"open": True}
_CLOSED = dict.fromkeys(("open", "listens", "paused", "nextTimerAt", "waiting"), "")
# A row holds the newest part of its trace, so that state and trace are saved in one atomic write.
_SPILL_EVERY = 20
_SPILL_BYTES = 32 * limits.KIB


def new_row(
    workspace: str, instance: str, ref: str, definition: Definition, trigger: Event, *, lane: Lane, zone: str
) -> Document:
    now = now_ms()
    row = {
        "_id": ref,
        "format": STORED_FORMAT,
        "id": instance,
        "entry": 1,
        "workspace": workspace,
        "kind": "job" if definition.job else "flow",
        "flow": definition.flow.name,
        "version": definition.flow.version,
        "lane": lane,
        "zone": zone,
        "trigger": to_text(trigger.public()),
        "status": "running",
        "open": True,
        "startedAt": trigger.time,
        "createdAt": now,
        "revision": 0,
        "launch": 1,
        "queue": lane,
        "due": now,
    }
    subscription = Subscription.of(workspace, definition, trigger, ref)
    optional = {
        "customer": customer_of(trigger),
        "pins": [[name, flow.version] for name, flow in definition.subflows.items()],
        "listens": subscription.tokens() if subscription else None,
    }
    return row | {name: value for name, value in optional.items() if value}


def trigger_of(row: Document) -> Event:
    return Event(**from_text(row["trigger"]))


class Instances(Service):
    INDEXES = (
        IndexModel(["id", "entry"], unique=True),
        IndexModel(["id"], name="one_open_entry", unique=True, partialFilterExpression=_OPEN),
        leases.queue_index("createdAt"),
        IndexModel(["listens", "_id"], partialFilterExpression={"listens": {"$exists": True}}),
        IndexModel(["workspace", "kind", "createdAt", "_id"]),
        IndexModel(["workspace", "kind", "status", "flow", "createdAt", "_id"]),
        IndexModel(["customer", "workspace", "status", "createdAt", "_id"]),
        IndexModel(["workspace", "step", "status", "createdAt", "_id"]),
        IndexModel(["workspace", "version", "flow", "createdAt", "_id"]),
        IndexModel(["workspace", "kind", "flow", "version", "status"], partialFilterExpression={"status": "running"}),
        IndexModel(["checkAt"], partialFilterExpression=_OPEN),
        IndexModel(["workspace", "flow"], name="paused", partialFilterExpression={"paused": True}),
        IndexModel(["purge", "endedAt"], partialFilterExpression={"purge": {"$exists": True}}),
    )
    TRACE_INDEXES = (IndexModel(["ref", "revision"]),)

    def __init__(self, services: Services) -> None:
        mongo = services.get(Mongo)
        self.collection = mongo.own("instances")
        self.traces = mongo.own("traces")
        self._starting = mongo.own("instances", journaled=False)
        self._requeuing = Batched(services, self._starting)
        self._rows = Batched(services, self.collection, {"trace": False})
        self._standing = Batched(
            services,
            self.collection,
            dict.fromkeys(("status", "reason", "open", "revision", "lock", "workspace", "flow"), True),
        )
        self._sealer = services.get(Sealer)

    async def create(self, row: Document) -> bool:
        """False if this trigger, this entry's number or an open entry of the instance is there already."""
        return await self._rows.write(InsertOne(row)) is not Written.DUPLICATE

    async def confirm_repeat(self, ref: str) -> None:
        await self._rows.confirm_repeat(ref)

    async def get(self, ref: str) -> Document | None:
        return await self._rows.read(ref)

    async def standing(self, ref: str) -> Document | None:
        """Only what the gate needs."""
        return await self._standing.read(ref)

    async def latest(self, instance: str) -> Document | None:
        return await self.collection.find_one({"id": instance}, {"trace": False}, sort=[("entry", -1)])

    def whole_trigger(self, row: Document) -> Event:
        trigger = trigger_of(row)
        trigger.private = from_text(self._sealer.open(row["private"])) if row.get("private") else {}
        return trigger

    async def listening(self, tokens: Sequence[int], *, after: str = "", limit: int) -> list[Document]:
        query = {"listens": {"$in": tokens, "$exists": True}, "_id": {"$gt": after}}
        brief = {"id": True, "listens": True}
        found = self.collection.find(query, brief, sort=[("_id", 1)], limit=limit, hint="listens_1__id_1")
        return await found.to_list(None)

    async def take_unstarted(self, lane: Lane, limit: int) -> list[Document]:
        return await leases.take(self._starting, lane, "createdAt", limit)

    async def started(self, row: Document, check_at: int) -> None:
        change = {"$unset": leases.DONE, "$min": {"checkAt": check_at}}
        await self._starting.update_one({"_id": row["_id"], "launch": row["launch"]}, change)

    async def start_later(self, row: Document, after_ms: int) -> None:
        waiting = {"_id": row["_id"], "queue": {"$exists": True}}
        await self._starting.update_one(waiting, {"$set": {"due": now_ms() + after_ms}})

    async def start_in_bulk(self, row: Document) -> None:
        """Only the start waits its turn there. The workflow runs on the row's own lane."""
        waiting = {"_id": row["_id"], "queue": "live"}
        await self._requeuing.write(UpdateOne(waiting, {"$set": {"queue": "bulk", "due": now_ms()}}))

    async def save(self, progress: Progress, check_at: int) -> bool:
        """True if it was surely written: the row is open, and no other run has got as far."""
        revision = progress.saved.revision
        values: Document = {
            "revision": revision,
            "state": progress.saved.state,
            "step": progress.step,
            "stepEnteredAt": progress.step_entered_at,
            "reached": progress.reached,
            "splits": progress.splits,
        }
        # A running status is never written, so that a cancel which came meanwhile stays.
        if progress.status != "running":
            values |= {"status": progress.status, "reason": progress.reason, "endedAt": progress.ended_at}
            values |= {"error": progress.error} if progress.error else {}
        if progress.finished:
            values["purge"] = "ledger"
        else:
            values |= {
                "nextTimerAt": progress.next_timer_at,
                "waiting": progress.waiting,
                "paused": progress.paused,
                "resting": progress.resting,
                "checkAt": check_at,
            }
        change = {"$set": values, "$unset": leases.DONE | (_CLOSED if progress.finished else {})}
        if progress.trace != "[]":
            change["$push"] = {"trace": {"revision": revision, "lines": progress.trace}}
        behind = {"_id": progress.ref, "revision": {"$lt": revision}, **_OPEN}
        written = await self._rows.write(UpdateOne(behind, change))
        if revision % _SPILL_EVERY == 0 or len(progress.trace) > _SPILL_BYTES:
            await self._spill(progress.ref)
        return written is Written.DONE

    async def _spill(self, ref: str) -> None:
        row = await self.collection.find_one({"_id": ref}, {"trace": True})
        if parts := (row or {}).get("trace"):
            moved = [{"ref": ref, "format": STORED_FORMAT, **part} for part in parts]
            await self.traces.bulk_write(
                [UpdateOne({"_id": f"{ref}:{part['revision']}"}, {"$set": part}, upsert=True) for part in moved]
            )
            spilled = {"revision": {"$lte": parts[-1]["revision"]}}
            await self.collection.update_one({"_id": ref}, {"$pull": {"trace": spilled}, "$set": {"spilled": True}})

    async def trace(self, row: Document) -> list[Document]:
        """`row` must have been read with its `trace`."""
        spilled = await self.traces.find({"ref": row["_id"]}).to_list(None) if row.get("spilled") else []
        parts = {part["revision"]: part["lines"] for part in (*spilled, *row.get("trace", ()))}
        return [line for revision in sorted(parts) for line in from_text(parts[revision])]

    async def stop(self, ref: str, status: Status, reason: str, **only_if: object) -> bool:
        """End it from outside. From now on the gate refuses it; its workflow, once woken, withdraws."""
        now = now_ms()
        ended = {"status": status, "reason": reason, "endedAt": now, "checkAt": now}
        result = await self.collection.update_one({"_id": ref, "status": "running", **only_if}, {"$set": ended})
        return result.modified_count == 1

    async def close_row(self, row: Document) -> bool:
        """Its workflow is gone, so nothing else will."""
        change = {"$set": {"purge": "ledger"}, "$unset": leases.DONE | _CLOSED}
        result = await self.collection.update_one({"_id": row["_id"], "launch": row["launch"], **_OPEN}, change)
        return result.modified_count == 1

    async def relaunch(self, row: Document, change: Document) -> bool:
        """Ask for a new workflow that goes on from the row's state. False if the row has changed meanwhile."""
        again = {"open": True, "launch": row["launch"] + 1, "queue": row["lane"], "due": now_ms(), "resting": False}
        same = {"_id": row["_id"], "launch": row["launch"], "revision": row["revision"], "purged": None}
        result = await self.collection.update_one(same, change | {"$set": change.get("$set", {}) | again})
        return result.modified_count == 1
