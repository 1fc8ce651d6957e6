"""The activities that an instance's workflow calls.

An effect is first asked for as a local activity, which costs Temporal no round trip. If it is not done within a
moment it carries on in the background, and the workflow waits for it through an ordinary activity instead. So a
slow host never blocks a workflow task or delays a void.
"""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from temporalio import activity

from activities.effects import Effects
from activities.follow_up import FollowUp
from activities.gate import Gate, RecordMissing
from activities.saving import Saver
from adapters.background import Tasks
from adapters.mongo.customer_values import CustomerValues
from adapters.mongo.instances import Instances
from adapters.mongo.record import Record
from adapters.sealing import SealError
from adapters.services import Service, Services
from genjin import limits
from genjin.durations import SECOND
from genjin.jsondata import to_bytes
from genjin.machine import payloads
from genjin.machine.outcomes import Accepted, Failed, Outcome, Unsettled, outcome_to_json
from genjin.machine.payloads import EffectRequest, InboxQuery, News, Progress, Reply
from genjin.machine.state import Effect
from genjin.machine.trace import brief_value

STOP_GRACE = 20 * SECOND

_LOCAL_PATIENCE = SECOND
_HEARTBEAT = 2 * SECOND


class InstanceActivities(Service):
    def __init__(self, services: Services) -> None:
        self._instances = services.get(Instances)
        self._gate = services.get(Gate)
        self._effects = services.get(Effects)
        self._follow_up = services.get(FollowUp)
        self._saver = services.get(Saver)
        self._customers = services.get(CustomerValues)
        self._tasks = Tasks()
        self._under_way: dict[tuple[str, str, int], asyncio.Task[Reply]] = {}

    def all(self) -> list[Callable[..., Any]]:
        return [self.read_inbox, self.save, self.perform, self.read_back, self.withdraw]

    async def finish(self) -> None:
        """Let the effects under way be recorded: one that is cut short may have to be reported as unknown."""
        await self._tasks.finish(STOP_GRACE)

    @activity.defn(name=payloads.READ_INBOX)
    async def read_inbox(self, query: InboxQuery) -> News:
        news, revision = await self._gate.news(query)
        if revision > query.revision and (saved := await self._saver.saved(query.ref)):
            return News(saved=saved, stop=news.stop)
        if query.wanted:
            # After the events, so that the copy has what they changed.
            news = replace(news, copy=await self._customers.copy(query.wanted))
        return replace(news, outcomes=await self._follow_up.reported(query.reported)) if query.reported else news

    @activity.defn(name=payloads.SAVE)
    async def save(self, progress: Progress) -> News:
        return await self._saver.save(progress)

    @activity.defn(name=payloads.EFFECT_ACTIVITIES["perform"])
    async def perform(self, request: EffectRequest) -> Reply:
        if request.progress and (news := await self._saver.save(request.progress)).saved:
            return Reply(news=news)
        return await self._wait_for(request)

    @activity.defn(name=payloads.EFFECT_ACTIVITIES["read_back"])
    async def read_back(self, request: EffectRequest) -> Reply:
        return await self._wait_for(request)

    @activity.defn(name=payloads.EFFECT_ACTIVITIES["withdraw"])
    async def withdraw(self, request: EffectRequest) -> Reply:
        return await self._wait_for(request)

    async def _wait_for(self, request: EffectRequest) -> Reply:
        name = (request.kind, request.effect.key, request.effect.serial)
        task = self._under_way.get(name)
        if task is None:
            task = self._under_way[name] = self._tasks.spawn(self._run(request))
            task.add_done_callback(lambda _: self._under_way.pop(name))
        is_local = activity.info().is_local
        while not (await asyncio.wait([task], timeout=(_LOCAL_PATIENCE if is_local else _HEARTBEAT) / SECOND))[0]:
            if is_local:
                return Reply(slow=True)
            activity.heartbeat()
        return task.result()

    async def _run(self, request: EffectRequest) -> Reply:
        record = await self._instances.as_started(request.query.ref)
        if record is None:
            raise RecordMissing
        if record.trigger_json is None:
            # It ended long ago, and somebody has reset its workflow.
            ended = Reply(news=News(stop=(record.status, record.reason or "")))
            return ended if request.kind == "perform" else Reply(outcome=outcome_to_json(Unsettled()))
        try:
            reply = await self._carry_out(request, record)
        except SealError as error:
            # Raised, it would be tried again for ever, with nothing in the trace and no void applied.
            return Reply(outcome=outcome_to_json(Failed("retryable", "sealed", str(error))))
        return replace(reply, copy=await self._customers.copy(wanted)) if (wanted := request.query.wanted) else reply

    async def _carry_out(self, request: EffectRequest, record: Record) -> Reply:
        effect = request.effect
        if request.kind == "perform":
            result, checked = await self._effects.perform(effect, request.query, record)
            if isinstance(result, News):
                return Reply(news=result)
            return Reply(outcome=outcome_to_json(_for_history(result, effect)), checked=checked)
        call = self._effects.call(effect.key, record)
        if outcome := await self._follow_up.through_its_task(request):
            return Reply(outcome=outcome_to_json(outcome))
        if request.kind == "withdraw" and effect.outstanding:
            return Reply(outcome=outcome_to_json(await self._follow_up.withdraw(call, effect.answer)))
        return Reply(outcome=outcome_to_json(await self._follow_up.read_back(call)))


def _for_history(outcome: Outcome, effect: Effect) -> Outcome:
    """History gets a result only if the flow saves it, and never a receipt or a failed call's response."""
    if isinstance(outcome, Failed):
        return replace(outcome, response=None)
    if not isinstance(outcome, Accepted):
        return outcome
    if effect.saves and len(to_bytes(outcome.result)) > limits.CONTEXT_BYTES:
        limit = limits.describe_size(limits.CONTEXT_BYTES)
        return Failed("permanent", "too_large", f"the call was made, but its result is over ctx's limit of {limit}")
    shown = outcome.result if outcome.summary is None else None
    return replace(
        outcome,
        result=outcome.result if effect.saves else brief_value(shown),
        receipt=None if outcome.receipt is None else {},
    )
