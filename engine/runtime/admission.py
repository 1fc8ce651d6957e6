"""Gives a trigger its entry, or records why not. `genjin.routing` decides; this fetches and claims atomically."""

from dataclasses import dataclass

from adapters.checkpoints import checkpoint
from adapters.clock import now_ms
from adapters.mongo import transitions
from adapters.mongo.catalog import Catalog
from adapters.mongo.inbox import Inbox, StoredEvent
from adapters.mongo.instances import Instances
from adapters.mongo.leases import LEASE
from adapters.mongo.locks import Lock, Locks
from adapters.mongo.notices import WorkNotices
from adapters.mongo.record import Record
from adapters.mongo.verdicts import Verdicts
from adapters.services import Service, Services
from genjin.durations import SECOND
from genjin.events import Event
from genjin.identity import entry_ref
from genjin.routing import Entrant, Holder, admit, superseded_by

# A lock whose taker has no record after this long was taken by a router that will not come back for it.
_RECORD_EXPECTED = 30 * SECOND


class JudgeLater(Exception):
    """The instance in the way is moving, and may be about to end."""


@dataclass(frozen=True, slots=True)
class Entered:
    record: Record
    is_new: bool
    """A new record is leased to the caller, who starts it. One that an earlier try made starts from its queue."""


class Admission(Service):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._instances = services.get(Instances)
        self._inbox = services.get(Inbox)
        self._catalog = services.get(Catalog)
        self._locks = services.get(Locks)
        self._verdicts = services.get(Verdicts)
        self._notices = services.get(WorkNotices)

    async def enter(self, stored: StoredEvent, entrant: Entrant, *, paused: bool) -> Entered | None:
        """None if the trigger is refused."""
        event, record = stored.event, self._first_entry(stored, entrant)
        checkpoint("leased", record.customer)
        if stored.tries and await self._verdicts.exists(stored.workspace, event, record.flow):
            return None
        # Most triggers are a first entry, and the unique indexes say so without a read.
        unopposed = not entrant.lock and admit(entrant, event, last=None, holder=None, paused=paused) is None
        if unopposed and await self._create(record):
            return Entered(record, is_new=True)
        while (made_earlier := await self._instances.get(record.ref)) is None:
            latest = await self._instances.latest(entrant.instance, entrant.caseless_id)
            if latest and latest.ref == record.ref:
                return Entered(latest, is_new=False)
            if latest and latest.open:
                await self._require_rest(latest, event)
            lock = await self._locks.get(entrant.lock) if entrant.lock else None
            has_lock = lock is not None and lock.holder == record.ref
            holder = await self._holder(lock, entrant.priority, event) if lock and not has_lock else None
            last = latest.as_last_entry() if latest else None
            if refusal := admit(entrant, event, last=last, holder=holder, paused=paused and not has_lock):
                await self._verdicts.record(stored.workspace, event, refusal)
                return None
            if entrant.lock and not has_lock and not await self._locks.take(record, lock):
                continue
            checkpoint("locked", record.customer)
            if lock and (displaced := lock.before if has_lock else lock.holder):
                await self._supersede(displaced, record.id)
            checkpoint("superseded", record.customer)
            if await self._create(entry := record.following(latest) if latest else record):
                return Entered(entry, is_new=True)
        return Entered(made_earlier, is_new=False)

    def _first_entry(self, stored: StoredEvent, entrant: Entrant) -> Record:
        """It is leased to this router, which is about to start it."""
        event, now = stored.event, now_ms()
        return Record.new(
            stored.workspace,
            entrant.instance,
            entry_ref(entrant.instance, event.id, event.stored),
            entrant.definition,
            event,
            lane="bulk" if stored.queue == "bulk" else "live",
            zone=self._services.settings.workspace(stored.workspace).timezone,
            now=now,
            due=now + LEASE,
            key=list(entrant.key.items()),
            caseless_id=entrant.caseless_id,
            caseless_entry=1 if entrant.caseless_id else None,
            lock=entrant.lock,
            priority=entrant.priority if entrant.lock else None,
            private=stored.private,
            traceparent=stored.traceparent,
        )

    async def _create(self, record: Record) -> bool:
        if created := await self._instances.create(record):
            checkpoint("created", record.customer)
        return created

    async def _holder(self, lock: Lock, priority: int, event: Event) -> Holder | None:
        holder = Holder(instance=lock.instance, priority=lock.priority)
        # Of the flows that one event triggers, only one may send, however quickly it ends.
        if lock.trigger_id == event.id:
            return holder
        record = await self._instances.get(lock.holder)
        if record is None and lock.taken_at > now_ms() - _RECORD_EXPECTED:
            raise JudgeLater
        if record is None or record.status != "running":
            return None
        if holder.priority >= priority:
            await self._require_rest(record, event)
        return holder

    async def _require_rest(self, record: Record, event: Event) -> None:
        """A live instance refuses a trigger only when it has dealt with everything that came before it."""
        overdue = (record.next_timer_at or event.stored) < event.stored
        if record.status != "running" or not record.resting or overdue or not (state := record.state()):
            raise JudgeLater
        if subscription := record.subscription(await self._catalog.pinned(record)):
            waiting, _ = await self._inbox.unconsumed(subscription, state.cursor)
            if waiting and waiting[0].position <= event.position:
                raise JudgeLater

    async def _supersede(self, ref: str, by: str) -> None:
        if await self._instances.apply(ref, transitions.stop("superseded", superseded_by(by), now_ms())):
            self._notices.announce("wakes.live")
