"""Performs an effect at most once, or repeatably under one key: claim, check, perform, record."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, TypeVar

import structlog
from opentelemetry.trace import SpanKind
from prometheus_client import Counter
from pymongo.errors import PyMongoError

from activities.action import Action, Call
from activities.gate import Gate
from activities.registry import actions
from adapters import tracing
from adapters.background import report
from adapters.clock import now_ms
from adapters.lanes import Lanes
from adapters.mongo.connection import OUTAGE, Document
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import LEASE_MS, Claim, Ledger
from adapters.services import Service, Services
from genjin.crm.jobs import JOB_EVENT, job_of
from genjin.durations import SECOND
from genjin.errors import ActionError, PermanentError, UnknownOutcome
from genjin.identity import ref_of
from genjin.jsondata import JsonObject
from genjin.machine.outcomes import Accepted, Failed, NotYet, Outcome
from genjin.machine.payloads import Look, News
from genjin.machine.state import Effect
from genjin.machine.trace import brief
from genjin.times import format_time

log = structlog.get_logger()

ResultT = TypeVar("ResultT")

_ATTEMPTS = Counter("genjin_attempts", "Attempts at actions by this worker", ["action", "outcome"])

_OTHER_OWNER_POLL_S = 0.2
# After an outage of the store no owner could renew. Those that are alive get this long to do so.
_LAST_CHANCE_S = 2.5
# An effect that takes this long is waiting for the far side, so it no longer counts against the lane's pace.
_WAITING_ON_OTHERS_S = 0.25

_NEVER_LEARNT = Failed(
    "unknown", "interrupted", "its worker stopped before the result was recorded, and reading back did not find it"
)


async def persist(operation: Callable[[], Awaitable[ResultT]]) -> ResultT:
    """Outlast an outage of the store: giving up between claim and record would leave the outcome unknown."""
    while True:
        try:
            return await operation()
        except OUTAGE as error:
            report("store.unreachable", error)
            await asyncio.sleep(0.25)


def action_named(name: str) -> Action[Any]:
    if action := actions().get(name):
        return action
    raise PermanentError("unknown_action", f"this worker has no action {name}: install the package that provides it")


class Effects(Service):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._ledger = services.get(Ledger)
        self._gate = services.get(Gate)
        self._instances = services.get(Instances)
        self._lanes = services.get(Lanes)

    def call(self, key: str, row: Document) -> Call:
        trigger = self._instances.whole_trigger(row)
        return Call(services=self._services, workspace=row["workspace"], instance=row["id"], key=key, trigger=trigger)

    async def perform(self, effect: Effect, look: Look, row: Document) -> tuple[Outcome | News, bool]:
        """The outcome, or the news that stopped it; and whether the gate ran, or the ledger already knew."""
        call = self.call(effect.key, row)
        arguments, repeatable, obstacle = await self._prepare(effect, call)
        claim = Claim(effect=effect, workspace=call.workspace, repeatable=repeatable)
        if recorded := await self._claim(claim, call):
            return recorded, False
        renewing = asyncio.create_task(self._keep(claim))
        try:
            stopped = await persist(lambda: self._gate.check(effect, look, row, call.trigger))
            result = stopped or obstacle or await self._observed(claim, arguments, call, row)
            outcome = None if isinstance(result, News) else result
            if not isinstance(result, Accepted) and not (isinstance(result, Failed) and result.kind == "unknown"):
                await persist(lambda: self._gate.not_sent(effect, row, call.trigger))
            await persist(
                lambda: self._ledger.record(effect.key, claim.owner, outcome, timeout=effect.timeout, claim=claim)
            )
        finally:
            renewing.cancel()
        if isinstance(result, Accepted) and result.outstanding:
            await persist(lambda: self.withdraw_if_ended(effect.key))
        return result, True

    async def withdraw_if_ended(self, key: str) -> None:
        """A workflow that was terminated during the send will not withdraw it, so the reconciler must."""
        row = await self._instances.standing(ref_of(key))
        if row is None or not row.get("open"):
            await self._ledger.withdraw_at({"_id": key}, now_ms())

    async def _prepare(self, effect: Effect, call: Call) -> tuple[Any, bool, Failed | NotYet | None]:
        """What goes wrong here counts only after the claim, since the ledger may have an earlier result."""
        arguments, repeatable = None, False
        try:
            action = action_named(effect.action)
            arguments = action.contract.read(self._arguments(effect.action, effect.arguments, call), call.trigger.data)
            repeatable = action.repeatable(arguments, call)
            return arguments, repeatable, await action.prepare(arguments, call)
        except ActionError as error:
            return arguments, repeatable, Failed.of(error)
        except PyMongoError:
            raise
        except Exception as error:
            return arguments, repeatable, _crashed(effect.action, error, may_repeat=True)

    def _arguments(self, action: str, given: JsonObject, call: Call) -> JsonObject:
        is_the_job = call.trigger.type == JOB_EVENT and action == call.trigger.data["type"]
        return job_of(call.trigger).arguments if is_the_job else given

    async def _claim(self, claim: Claim, call: Call) -> Outcome | None:
        """None once the claim is ours; otherwise what came of somebody else's."""
        key, abandoned_by = claim.effect.key, None
        while not await persist(lambda: self._ledger.claim(claim, abandoned_by=abandoned_by)):  # noqa: B023
            entry = await self._ledger.get(key)
            if entry is None or entry["state"] == "released":
                continue
            if entry["state"] != "claimed":
                if entry["state"] != "failed" or entry["serial"] >= claim.effect.serial:
                    return _done_earlier(self._ledger.outcome(entry), entry["claimedAt"], call)
            elif entry["leaseUntil"] > now_ms():
                await asyncio.sleep(_OTHER_OWNER_POLL_S)
            elif entry["repeatable"]:
                abandoned_by = entry["owner"]
            else:
                await self.settle_abandoned(entry, call)
        return None

    async def settle_abandoned(self, entry: Document, call: Call) -> None:
        """Its owner may have sent it, or may wake up and send it, so it is never taken over."""
        await asyncio.sleep(_LAST_CHANCE_S)
        if await self._ledger.get(entry["_id"]) == entry:
            found = await self.recover(entry, call)
            await self._ledger.record(entry["_id"], entry["owner"], found or _NEVER_LEARNT, timeout=entry["timeout"])

    async def recover(self, entry: Document, call: Call) -> Accepted | None:
        try:
            action = action_named(entry["action"])
            given = self._arguments(entry["action"], self._ledger.arguments(entry), call)
            return await action.recover(action.contract.read(given, call.trigger.data), call, entry["claimedAt"])
        except ActionError:
            return None

    async def _keep(self, claim: Claim) -> None:
        while True:
            await asyncio.sleep(LEASE_MS / 4000)
            await persist(lambda: self._ledger.renew(claim))

    async def _observed(self, claim: Claim, arguments: Any, call: Call, row: Document) -> Outcome:
        effect = claim.effect
        where = {"instance": call.instance, "step": effect.step, "attempt": str(effect.attempt)}
        with tracing.span(effect.action, SpanKind.CLIENT, row.get("traceparent"), **where) as span:
            outcome = await self._attempt(claim, arguments, call)
            if isinstance(outcome, Failed):
                tracing.mark_failed(span, outcome.code)
                log.info("action.failed", action=effect.action, kind=outcome.kind, code=outcome.code, **where)
        kind = outcome.kind if isinstance(outcome, Failed) else "accepted" if isinstance(outcome, Accepted) else "waits"
        _ATTEMPTS.labels(effect.action, kind).inc()
        return outcome

    async def _attempt(self, claim: Claim, arguments: Any, call: Call) -> Outcome:
        action, began = action_named(claim.effect.action), now_ms()
        waiting = asyncio.get_running_loop().call_later(_WAITING_ON_OTHERS_S, self._lanes.leave, ref_of(call.key))
        try:
            if claim.repeatable:
                return await persist(lambda: action.perform(arguments, call))
            return await action.perform(arguments, call)
        except UnknownOutcome as error:
            if claim.repeatable:
                return Failed("retryable", error.code, error.message)
            try:
                return await action.recover(arguments, call, began) or Failed.of(error)
            except (ActionError, PyMongoError):
                return Failed.of(error)
        except ActionError as error:
            return Failed.of(error)
        except Exception as error:
            return _crashed(claim.effect.action, error, may_repeat=claim.repeatable)
        finally:
            waiting.cancel()


def _done_earlier(outcome: Outcome, claimed_at: int, call: Call) -> Outcome:
    """A trace line has the time at which the workflow learnt of the effect, which may be long after it."""
    if not isinstance(outcome, Accepted) or now_ms() - claimed_at < SECOND:
        return outcome
    shown = outcome.result if outcome.summary is None else outcome.summary
    if not isinstance(shown, dict):
        return outcome
    return replace(outcome, summary={"doneAt": format_time(claimed_at, call.settings.zone)} | brief(shown))


def _crashed(action: str, error: Exception, *, may_repeat: bool) -> Failed:
    """The exception's text may hold a secret, so the trace gets only its type."""
    report("action.crashed", error, action=action)
    message = f"{action} raised {type(error).__name__}; the worker's log has the traceback"
    return Failed("retryable" if may_repeat else "unknown", "crashed", message)
