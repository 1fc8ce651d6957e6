"""Sends welcomes without waiting for a workflow, since a welcome code lives 20 seconds."""

from functools import partial

from activities.effects import Effects
from activities.gate import Gate
from adapters.background import report
from adapters.batching import Tick
from adapters.clock import now_ms
from adapters.mongo.inbox import StoredEvent
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Ledger
from adapters.mongo.messages import Messages
from adapters.mongo.record import Record
from adapters.services import Service, Services
from adapters.wecom.consent import postponed_for
from engine.runtime.first_copy import FirstCopies
from engine.runtime.lanes import Lanes
from genjin.identity import effect_key, ref_of
from genjin.jsondata import to_text
from genjin.language.definition import Definition
from genjin.machine.messages import verdict
from genjin.machine.opening import opening_welcome
from genjin.machine.outcomes import Accepted, Failed, NotYet
from genjin.machine.payloads import InboxQuery
from genjin.machine.state import Cursor, Effect


class Welcomes(Service):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._effects = services.get(Effects)
        self._lanes = services.get(Lanes)
        self._tick = services.get(Tick)

    async def send_ahead(self, record: Record, definition: Definition) -> None:
        """An entry's opening welcome passes the gate and the ledger under the key that its workflow will use.

        So the workflow finds it done. If it is held, stopped or refused, that is for the workflow to deal with.
        """
        query = InboxQuery(ref=record.ref, revision=0, subscription=record.subscription(definition), cursor=Cursor())
        self._lanes.saw_welcome()
        try:
            with self._tick.crowded_by(1):
                copy = await self._services.get(FirstCopies).of(record, definition)
                if welcome := opening_welcome(definition, record.trigger, ref=record.ref, zone=record.zone, copy=copy):
                    await self._effects.perform(welcome, query, record)
        except Exception as error:
            report("welcome.failed", error, instance=record.id)

    async def send_postponed(self, consent: StoredEvent) -> bool:
        """The welcome that WeCom refused until the customer consented. False if it is worth trying again."""
        postponed = await postponed_for(self._services, consent.workspace, consent.event)
        record = await self._services.get(Instances).get(ref_of(postponed.key)) if postponed else None
        refused = await self._services.get(Ledger).get(postponed.key) if postponed else None
        if not (postponed and record and record.trigger_json and refused):
            return True
        welcome = Effect(
            key=effect_key(record.ref, "after consent", postponed.key, 1),
            serial=consent.tries + 1,
            flow=record.flow,
            step=refused.step,
            action=refused.action,
            arguments=postponed.arguments,
            attempt=consent.tries + 1,
            timeout=refused.timeout,
            saves=False,
        )
        # The action takes its code, and the code's age, from the trigger.
        with_code = Record.model_validate(
            record.to_document() | {"trigger": to_text(consent.event.public()), "private": consent.private}
        )
        check = partial(self._services.get(Gate).check_without_workflow, welcome, record.ref)
        outcome, _ = await self._effects.perform_unless(check, welcome, with_code)
        if isinstance(outcome, Accepted) and outcome.result["sent"] is not False:
            await self._services.get(Messages).settle([postponed.key], verdict(outcome, now_ms()))
        return not (isinstance(outcome, NotYet) or (isinstance(outcome, Failed) and outcome.kind == "retryable"))
