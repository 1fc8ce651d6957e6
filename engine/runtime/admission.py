"""Gives a trigger its entry, or records why not. `genjin.routing` decides; this fetches and claims atomically."""

import contextlib

from adapters.clock import now_ms
from adapters.lanes import Lane
from adapters.mongo import leases
from adapters.mongo.catalog import Catalog
from adapters.mongo.connection import Document
from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances, new_row, trigger_of
from adapters.mongo.locks import Locks
from adapters.mongo.verdicts import Verdicts
from adapters.services import Service, Services
from adapters.temporal import Temporal
from genjin.durations import SECOND
from genjin.errors import Unavailable
from genjin.events import Event
from genjin.identity import entry_ref
from genjin.machine.state import load_state
from genjin.matching import Subscription
from genjin.routing import Entrant, Holder, LastEntry, admit, superseded_by

# A lock whose taker has no row after this long was taken by a router that will not come back for it.
_ROW_EXPECTED = 30 * SECOND


class JudgeLater(Exception):
    """The instance in the way is moving, and may be about to end."""


class Admission(Service):
    def __init__(self, services: Services) -> None:
        self._settings = services.settings
        self._instances = services.get(Instances)
        self._inbox = services.get(Inbox)
        self._catalog = services.get(Catalog)
        self._locks = services.get(Locks)
        self._verdicts = services.get(Verdicts)
        self._temporal = services.get(Temporal)

    async def enter(self, stored: Document, event: Event, entrant: Entrant, *, paused: bool) -> Document | None:
        """The new row, leased to the caller for starting; None if there is nothing to start."""
        workspace, flow = stored["workspace"], entrant.definition.flow.name
        row = self._row(stored, event, entrant)
        if stored.get("tries") and await self._verdicts.exists(workspace, event, flow):
            return None
        # Most triggers are a first entry, and the unique index says so without a read.
        unopposed = not entrant.lock and admit(entrant, event, last=None, holder=None, paused=paused) is None
        if unopposed and await self._instances.create(row):
            return row
        while not await self._instances.standing(row["_id"]):
            latest = await self._instances.latest(entrant.instance)
            if latest and latest["_id"] == row["_id"]:
                break
            if latest and latest.get("open"):
                await self._require_rest(latest, event)
            last = LastEntry(live=bool(latest.get("open")), started_at=latest["startedAt"]) if latest else None
            lock = await self._locks.get(entrant.lock) if entrant.lock else None
            mine = lock is not None and lock["holder"] == row["_id"]
            holder = await self._holder(lock, entrant.priority, event) if lock and not mine else None
            if refusal := admit(entrant, event, last=last, holder=holder, paused=paused and not mine):
                await self._verdicts.record(workspace, event, refusal)
                break
            if entrant.lock and not mine and not await self._locks.take(row, event.id, lock):
                continue
            if lock and (displaced := lock["before"] if mine else lock["holder"]):
                await self._supersede(displaced, entrant.instance)
            row["entry"] = latest["entry"] + 1 if latest else 1
            if await self._instances.create(row):
                return row
        return None

    def _row(self, stored: Document, event: Event, entrant: Entrant) -> Document:
        workspace, lane = stored["workspace"], _lane(stored)
        ref, zone = entry_ref(entrant.instance, event.id, event.stored), self._settings.workspace(workspace).timezone
        row = new_row(workspace, entrant.instance, ref, entrant.definition, event, lane=lane, zone=zone)
        row |= {"key": list(entrant.key.items()), "due": now_ms() + leases.LEASE_MS}
        row |= {"lock": entrant.lock, "priority": entrant.priority} if entrant.lock else {}
        return row | {name: stored[name] for name in ("private", "traceparent") if name in stored}

    async def _holder(self, lock: Document, priority: int, event: Event) -> Holder | None:
        holder = Holder(instance=lock["instance"], priority=lock["priority"])
        # Of the flows that one event triggers, only one may send, however quickly it ends.
        if lock["triggerId"] == event.id:
            return holder
        row = await self._instances.get(lock["holder"])
        if row is None and lock["takenAt"] > now_ms() - _ROW_EXPECTED:
            raise JudgeLater
        if row is None or row["status"] != "running":
            return None
        if holder.priority >= priority:
            await self._require_rest(row, event)
        return holder

    async def _require_rest(self, row: Document, event: Event) -> None:
        """A live instance refuses a trigger only when it has dealt with everything that came before it."""
        overdue = (row.get("nextTimerAt") or event.stored) < event.stored
        if row["status"] != "running" or not row.get("resting") or overdue:
            raise JudgeLater
        definition = await self._catalog.pinned(row)
        if subscription := Subscription.of(row["workspace"], definition, trigger_of(row), row["_id"]):
            waiting, _ = await self._inbox.unconsumed(subscription, load_state(row["state"]).cursor)
            if waiting and waiting[0].position <= event.position:
                raise JudgeLater

    async def _supersede(self, ref: str, by: str) -> None:
        if await self._instances.stop(ref, "superseded", superseded_by(by)) and (row := await self._instances.get(ref)):
            # The gate refuses it from now on, and the reconciler wakes it if this does not.
            with contextlib.suppress(Unavailable):
                await self._temporal.wake(row["id"], "superseded")


def _lane(stored: Document) -> Lane:
    return "bulk" if stored["queue"] == "bulk" else "live"
