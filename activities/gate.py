"""The last check before an effect. It reads MongoDB, never the workflow's memory; `genjin.machine.gate` decides."""

import asyncio

from adapters.clock import now_ms
from adapters.mongo.caps import Allowance, Caps
from adapters.mongo.catalog import Catalog
from adapters.mongo.customer_values import CustomerValues
from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances
from adapters.mongo.locks import Locks
from adapters.mongo.opt_outs import OptOuts
from adapters.mongo.record import Record, RecordStatus
from adapters.services import Service, Services
from genjin.errors import Unavailable
from genjin.events import Event
from genjin.language.holds import MessageCap
from genjin.machine import gate
from genjin.machine.copying import wanted_copy
from genjin.machine.outcomes import Held, Skipped
from genjin.machine.payloads import InboxQuery, News, Upgrade
from genjin.machine.state import Cursor, Effect, Status
from genjin.routing import superseded_by

Refusal = News | Held | Skipped


class RecordMissing(Unavailable):
    """The workflow waits, and sends nothing, until its record is back."""

    def __init__(self) -> None:
        super().__init__("MongoDB has no record of this workflow. If it was restored, run `genjin recover`")


class Gate(Service):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._instances = services.get(Instances)
        self._inbox = services.get(Inbox)
        self._catalog = services.get(Catalog)
        self._locks = services.get(Locks)
        self._caps = services.get(Caps)
        self._opt_outs = services.get(OptOuts)

    async def check(self, effect: Effect, query: InboxQuery, record: Record) -> Refusal | None:
        """None lets the effect through. News must be taken in first, and may change what the instance wants."""
        cap, customer = self._cap_on(effect, record)
        while True:
            allowance = await self._caps.read(record.workspace, customer, effect.key, cap) if cap and customer else None
            (news, _), paused, opted_out = await asyncio.gather(
                self.news(query), self._is_paused(record), self._has_opted_out(effect, record)
            )
            if news.comes_first:
                return news
            if held := gate.hold(effect, _facts(record, paused, opted_out, cap, allowance)):
                return held
            if allowance is None or allowance.has_place:
                return None
            # The check is then made again, so that the inbox is the last thing read before the send.
            await self._caps.reserve(allowance)

    async def check_without_workflow(self, effect: Effect, ref: str) -> Refusal | None:
        """For a message that follows a step which is long past. An instance that completed meanwhile may still send it.

        No workflow will take in the events here, so any that a void rule names refuses the message.
        """
        record = await self._instances.get(ref)
        if record is None:
            raise RecordMissing
        if record.status not in ("running", "completed"):
            return News(stop=(record.status, record.reason or ""))
        definition, state = await self._catalog.pinned(record), record.state()
        voiding = {kind for flow in definition.flows.values() for rule in flow.void_rules for kind in rule.on or ()}
        if subscription := record.subscription(definition):
            events, more = await self._inbox.unconsumed(subscription, state.cursor if state else Cursor())
            if more or any(event.type in voiding for event in events):
                return News(events=events, more=more)
        paused, opted_out = await asyncio.gather(self._is_paused(record), self._has_opted_out(effect, record))
        return gate.hold(effect, _facts(record, paused, opted_out, None, None))

    async def news(self, query: InboxQuery) -> tuple[News, int]:
        """What the instance has not taken in, and its record's revision."""
        events, more = list[Event](), False
        if query.subscription is None:
            record = await self._status(query.ref)
        else:
            unconsumed = self._inbox.unconsumed(query.subscription, query.cursor)
            record, (events, more) = await asyncio.gather(self._status(query.ref), unconsumed)
        stop = await self._stop(query.ref, record)
        upgrade = await self._upgrade(query.ref) if record.upgrades > query.upgrades and not stop else None
        return News(events=events, more=more, stop=stop, upgrade=upgrade), record.revision

    async def ending(self, ref: str) -> tuple[tuple[Status, str] | None, int]:
        """The status and reason with which the instance has ended, if it has; and its record's revision."""
        record = await self._status(ref)
        return await self._stop(ref, record), record.revision

    async def not_sent(self, effect: Effect, record: Record) -> None:
        if customer := self._cap_on(effect, record)[1]:
            await self.give_back(record.workspace, customer, effect.key)

    async def give_back(self, workspace: str, customer: str, key: str) -> None:
        """Give back the place that an effect took under the cap."""
        if self._services.settings.workspace(workspace).message_cap:
            await self._caps.give_back(workspace, customer, key)

    async def _status(self, ref: str) -> RecordStatus:
        if (record := await self._instances.status(ref)) is None:
            raise RecordMissing
        return record

    async def _stop(self, ref: str, record: RecordStatus) -> tuple[Status, str] | None:
        if record.status != "running":
            return record.status, record.reason or ""
        if record.lock and (lock := await self._locks.get(record.lock)) and lock.holder != ref:
            return "superseded", superseded_by(lock.instance)
        return None

    async def _upgrade(self, ref: str) -> Upgrade:
        record = await self._instances.get(ref)
        assert record
        definition, by = await self._catalog.pinned(record), record.upgraded_by or ""
        wanted = wanted_copy(record.workspace, definition, record.trigger)
        copy = await self._services.get(CustomerValues).copy(wanted) if wanted else None
        return Upgrade(number=record.upgrades, by=by, definition=definition.as_json, pin=definition.pin, copy=copy)

    async def _has_opted_out(self, effect: Effect, record: Record) -> bool:
        """It is read beside the inbox, in a round trip that concurrent checks share."""
        customer = gate.addressed_customer(effect, record.trigger.data) if record.kind == "flow" else None
        return customer is not None and await self._opt_outs.is_opted_out(record.workspace, customer)

    def _cap_on(self, effect: Effect, record: Record) -> tuple[MessageCap | None, str | None]:
        cap = self._services.settings.workspace(record.workspace).message_cap
        customer = gate.capped_customer(effect, record.trigger.data) if cap else None
        return (cap, customer) if customer else (None, None)

    async def _is_paused(self, record: Record) -> bool:
        return record.kind == "flow" and (await self._catalog.of(record.workspace)).is_paused(record.flow)


def _facts(
    record: Record, paused: bool, opted_out: bool, cap: MessageCap | None, allowance: Allowance | None
) -> gate.Facts:
    recent = list(allowance.others.values()) if allowance else []
    return gate.Facts(now=now_ms(), zone=record.zone, paused=paused, opted_out=opted_out, cap=cap, recent_sends=recent)
