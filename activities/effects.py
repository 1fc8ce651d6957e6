"""Performs an effect at most once, or repeatably under one key: claim, check, perform, record."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

import structlog
from opentelemetry.trace import SpanKind
from prometheus_client import Counter
from pymongo.errors import PyMongoError

from activities.action import Action, Call, RefusedAtTheGate
from activities.gate import Gate, Refusal
from activities.registry import action_named
from adapters import tracing
from adapters.background import report, until_it_works
from adapters.checkpoints import checkpoint
from adapters.clock import monotonic_ms, now_ms, sleep
from adapters.mongo.connection import OUTAGE
from adapters.mongo.instances import Instances
from adapters.mongo.leases import LEASE
from adapters.mongo.ledger import Claim, Ledger, LedgerEntry
from adapters.mongo.record import Record
from adapters.mongo.tasks import Tasks
from adapters.services import Service, Services
from genjin.crm.jobs import JOB_EVENT, job_arguments
from genjin.durations import SECOND, format_duration
from genjin.errors import ActionError, UnknownOutcome
from genjin.identity import ref_of
from genjin.jsondata import JsonObject
from genjin.machine.outcomes import Accepted, Failed, NotYet, Outcome, Queued, Returned
from genjin.machine.payloads import InboxQuery, News
from genjin.machine.state import Effect
from genjin.machine.trace import brief
from genjin.times import format_time

log = structlog.get_logger()


_ATTEMPTS = Counter("genjin_attempts", "Attempts at actions by this worker", ["action", "outcome"])

_WAIT_FOR_OTHER_OWNER = 200
# During an outage of MongoDB no owner can renew its claim. Afterwards, those that are alive get this long to do so.
_LAST_CHANCE = 2500
# A check that is older than this when the request is about to be written is made again.
_CHECK_LASTS = 100

_NEVER_LEARNT = Failed(
    "unknown", "interrupted", "its worker stopped before the result was recorded, and reading back did not find it"
)


async def through_outages[ResultT](operation: Callable[[], Awaitable[ResultT]]) -> ResultT:
    """Giving up between the claim and the record would leave the outcome unknown."""
    return await until_it_works("store.unreachable", operation, on=OUTAGE)


@dataclass(slots=True)
class _LastCheck:
    """Asks the gate before an attempt, and again before any request that does not follow that closely."""

    ask: Callable[[], Awaitable[Refusal | None]]
    refusal: Refusal | Exception | None = None
    good_until: int = 0

    async def run(self) -> None:
        try:
            self.refusal = await through_outages(self.ask)
        except Exception as error:
            self.refusal = error
        self.good_until = monotonic_ms() + _CHECK_LASTS

    async def before_send(self) -> None:
        if monotonic_ms() > self.good_until:
            await self.run()
        if self.refusal:
            raise RefusedAtTheGate
        self.good_until = 0


class Effects(Service):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._ledger = services.get(Ledger)
        self._gate = services.get(Gate)
        self._instances = services.get(Instances)

    def call(self, key: str, record: Record, **more: Any) -> Call:
        trigger = self._instances.whole_trigger(record)
        return Call(
            services=self._services, workspace=record.workspace, instance=record.id, key=key, trigger=trigger, **more
        )

    async def perform(self, effect: Effect, query: InboxQuery, record: Record) -> tuple[Outcome | News, bool]:
        """The outcome, or the news that stopped it; and whether the gate ran, or the ledger already knew."""
        return await self.perform_unless(lambda: self._gate.check(effect, query, record), effect, record)

    async def perform_unless(
        self, refusal: Callable[[], Awaitable[Refusal | None]], effect: Effect, record: Record
    ) -> tuple[Outcome | News, bool]:
        check = _LastCheck(refusal)
        call = self.call(effect.key, record, before_send=check.before_send, cause=effect.cause)
        if known := self._ledger.just_accepted(effect.key):
            return _done_earlier(*known, call), False
        arguments, repeatable, obstacle = await self._prepare(effect, call.ungated())
        claim = Claim(effect=effect, workspace=record.workspace, repeatable=repeatable)
        if recorded := await self.claim(claim, call):
            return recorded, False
        renewing = asyncio.create_task(self._keep_renewing(claim))
        try:
            checkpoint("claimed", record.customer)
            await check.run()
            checkpoint("checked", record.customer)
            outcome = None if check.refusal else obstacle or await self._observed(claim, arguments, call, record)
            await self._record(claim, outcome, record)
        finally:
            renewing.cancel()
        if outcome:
            return outcome, True
        if isinstance(check.refusal, Exception):
            raise check.refusal
        assert check.refusal
        return check.refusal, True

    async def _record(self, claim: Claim, outcome: Outcome | None, record: Record) -> None:
        is_in_a_task = isinstance(outcome, Queued) or (isinstance(outcome, Accepted) and outcome.reported)
        if not is_in_a_task:
            await through_outages(lambda: self._ledger.record(claim, outcome))
        if not isinstance(outcome, Accepted | Queued | Returned) and getattr(outcome, "kind", None) != "unknown":
            await through_outages(lambda: self._gate.not_sent(claim.effect, record))
        if isinstance(outcome, Accepted) and outcome.outstanding:
            await through_outages(lambda: self.withdraw_if_closed(claim.effect.key))
        checkpoint("recorded", record.customer)

    async def withdraw_if_closed(self, key: str) -> None:
        """A workflow that was terminated during the send will not withdraw it, so the reconciler must."""
        record = await self._instances.status(ref_of(key))
        if record is None or not record.open:
            await self._ledger.withdraw_at(key, now_ms())

    async def _prepare(self, effect: Effect, call: Call) -> tuple[Any, bool, Failed | NotYet | None]:
        """What goes wrong here counts only after the claim, since the ledger may have an earlier result."""
        arguments, repeatable = None, False
        try:
            action = action_named(effect.action)
            arguments = _read_arguments(action, effect.arguments, call)
            repeatable = action.repeatable(arguments, call)
            return arguments, repeatable, await action.prepare(arguments, call)
        except ActionError as error:
            return arguments, repeatable, Failed.of(error)
        except PyMongoError:
            raise
        except Exception as error:
            return arguments, repeatable, _crashed(effect.action, error, may_repeat=True)

    async def claim(self, claim: Claim, call: Call) -> Outcome | None:
        """None once the claim is ours; otherwise what came of somebody else's."""
        abandoned_by = None
        while not await through_outages(lambda: self._ledger.claim(claim, abandoned_by=abandoned_by)):  # noqa: B023
            entry = await self._ledger.get(claim.effect.key)
            if entry is None or entry.state == "released":
                continue
            if entry.state == "queued" and entry.task:
                if await self._will_be_woken(entry):
                    return Queued()
                await sleep(_WAIT_FOR_OTHER_OWNER)
            elif entry.state != "claimed":
                if entry.state != "failed" or entry.serial >= claim.effect.serial:
                    return _done_earlier(self._ledger.open(entry.outcome), entry.claimed_at, call)
            elif (entry.lease_until or 0) > now_ms():
                await sleep(_WAIT_FOR_OTHER_OWNER)
            elif entry.repeatable:
                abandoned_by = entry.owner
            else:
                await self.settle_abandoned(entry, call)
        return None

    async def _will_be_woken(self, queued: LedgerEntry) -> bool:
        """Whether a task or a gathering will tell the instance what comes of this entry."""
        assert queued.task
        tasks = self._services.get(Tasks)
        if await tasks.is_being_made_alone(queued.task):
            return False
        # Its owner may have died before it told the gathering.
        await tasks.stir(queued.task)
        return await self._ledger.get(queued.key) == queued

    async def settle_abandoned(self, entry: LedgerEntry, call: Call) -> None:
        """Its owner may have sent it, or may wake up and send it, so it is never taken over."""
        await sleep(_LAST_CHANCE)
        if await self._ledger.get(entry.key) != entry:
            return
        try:
            action = action_named(entry.action)
            arguments = _read_arguments(action, self._ledger.arguments(entry), call)
            found = await _recover(action, arguments, call, entry.claimed_at)
        except ActionError:
            found = None
        await self._ledger.record_for_owner(entry, found or _NEVER_LEARNT)

    async def _keep_renewing(self, claim: Claim) -> None:
        while True:
            await sleep(LEASE / 4)
            await through_outages(lambda: self._ledger.renew(claim))

    async def _observed(self, claim: Claim, arguments: Any, call: Call, record: Record) -> Outcome | None:
        effect = claim.effect
        where = {"instance": call.instance, "step": effect.step, "attempt": str(effect.attempt)}
        with tracing.span(effect.action, SpanKind.CLIENT, record.traceparent, **where) as span:
            outcome = await _attempt(claim, arguments, replace(call, claim=claim))
            if isinstance(outcome, Failed):
                tracing.mark_failed(span, outcome.code)
                log.info("action.failed", action=effect.action, kind=outcome.kind, code=outcome.code, **where)
        kind = outcome.kind if isinstance(outcome, Failed) else "accepted" if isinstance(outcome, Accepted) else "waits"
        _ATTEMPTS.labels(effect.action, kind).inc()
        checkpoint("sent", record.customer)
        return outcome


async def _attempt(claim: Claim, arguments: Any, call: Call) -> Outcome | None:
    """None if the gate refused a request at the last moment."""
    action, began = action_named(claim.effect.action), now_ms()

    def perform() -> Awaitable[Outcome]:
        return action.perform(arguments, call)

    try:
        attempt = through_outages(perform) if claim.repeatable else perform()
        return await _within(action.deadline(claim.effect.timeout), attempt, claim.effect.action)
    except RefusedAtTheGate:
        return None
    except UnknownOutcome as error:
        if claim.repeatable:
            return Failed("retryable", error.code, error.message)
        return await _recover(action, arguments, call, began) or Failed.of(error)
    except ActionError as error:
        return Failed.of(error)
    except Exception as error:
        return _crashed(claim.effect.action, error, may_repeat=claim.repeatable)


async def _within(deadline: int, attempt: Awaitable[Outcome], action: str) -> Outcome:
    """A custom action may ignore being cancelled, so it is left behind rather than waited for."""
    task = asyncio.ensure_future(attempt)
    try:
        if (await asyncio.wait([task], timeout=deadline / SECOND))[0]:
            return task.result()
    finally:
        task.cancel()
    raise UnknownOutcome("timeout", f"{action} did not return within {format_duration(deadline)}")


async def _recover(action: Action[Any], arguments: Any, call: Call, claimed_at: int) -> Accepted | None:
    """The search only reads, so the gate has no say in it."""
    try:
        return await action.recover(arguments, call.ungated(), claimed_at)
    except ActionError, PyMongoError:
        return None


def _read_arguments(action: Action[Any], given: JsonObject, call: Call) -> Any:
    is_the_job = call.trigger.type == JOB_EVENT and action.contract.name == call.trigger.data["type"]
    return action.contract.read(
        job_arguments(call.trigger, call.services.settings.crm.message_keys) if is_the_job else given, call.trigger.data
    )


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
