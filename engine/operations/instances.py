"""What an operator does to instances: cancel, retry, approve. Each takes effect with or without a worker."""

from collections.abc import Sequence
from dataclasses import replace

from pymongo.errors import DuplicateKeyError

from adapters.clock import now_ms
from adapters.lanes import Lane
from adapters.mongo import transitions
from adapters.mongo.audit import Audit
from adapters.mongo.catalog import Catalog
from adapters.mongo.dead_letters import DeadLetters
from adapters.mongo.filters import InstanceFilter
from adapters.mongo.inbox import Inbox
from adapters.mongo.instance_search import InstanceSearch
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Ledger
from adapters.mongo.locks import Locks
from adapters.mongo.notices import WorkNotices
from adapters.mongo.record import Record, Stage
from adapters.services import Services
from engine.operations.bulk import change_each, changed, describe
from genjin.actions.catalog import traits
from genjin.durations import parse_duration
from genjin.errors import Conflict, InvalidInput
from genjin.events import Event
from genjin.jsondata import JsonObject
from genjin.machine.interpreter import Machine
from genjin.machine.state import State, Status
from genjin.matching import CARD_CLICKED

_RETRYABLE: tuple[Status, ...] = ("failed", "expired")


async def cancel(
    services: Services, workspace: str, wanted: InstanceFilter, *, by: str, reason: str | None = None, dry_run: bool
) -> JsonObject:
    """`{matched, changed, refused}`. From its return on, nothing of a cancelled instance passes the gate."""
    search, why = services.get(InstanceSearch), f"cancelled by {by}" + (f": {reason[:400]}" if reason else "")
    if wanted.id is not None:
        record = await search.one(workspace, wanted.id)
        if dry_run:
            return changed(1, 0)
        if not await services.get(Instances).apply(record.ref, transitions.stop("cancelled", why, now_ms())):
            ending = f"already ended as {record.status}" if record.status != "running" else "ended"
            raise Conflict(f"cannot cancel {wanted.id}: it has {ending}")
        services.get(WorkNotices).announce("wakes.live")
        await services.get(Audit).add(workspace, by, "cancel", flow=record.flow, detail=wanted.id)
        return changed(1, 1)
    chosen, count = await _choose(services, workspace, wanted, ["running"], action="cancel", by=by, dry_run=dry_run)
    if dry_run:
        return changed(count, 0)
    count = await search.apply(workspace, chosen, transitions.stop("cancelled", why, now_ms(), lane="bulk"))
    services.get(WorkNotices).announce("wakes.bulk")
    return changed(count, count)


async def retry(services: Services, workspace: str, wanted: InstanceFilter, *, by: str, dry_run: bool) -> JsonObject:
    """`{matched, changed, refused}`. Each goes on at its step, after the events stored since it ended."""
    search = services.get(InstanceSearch)
    if wanted.id is not None:
        record = await search.one(workspace, wanted.id)
        if not dry_run:
            try:
                await retry_record(services, record, by=by, in_bulk=False)
            except Conflict as error:
                raise Conflict(f"cannot retry {wanted.id}: {error}") from None
            await services.get(Audit).add(workspace, by, "retry", flow=record.flow, detail=wanted.id)
        return changed(1, 0 if dry_run else 1)

    async def retry_one(record: Record) -> None:
        try:
            await retry_record(services, record, by=by, in_bulk=True)
        except Conflict as error:
            raise Conflict(f"{record.id}: {error}") from None

    chosen, count = await _choose(services, workspace, wanted, _RETRYABLE, action="retry", by=by, dry_run=dry_run)
    return changed(count, 0) if dry_run else await change_each(search.each(workspace, chosen, _RETRYABLE), retry_one)


async def _choose(
    services: Services,
    workspace: str,
    wanted: InstanceFilter,
    statuses: Sequence[Status],
    *,
    action: str,
    by: str,
    dry_run: bool,
) -> tuple[InstanceFilter, int]:
    """Counts the matches, and audits the change before it begins, so that an interrupted one is on record too."""
    if wanted.status not in (None, *statuses):
        raise InvalidInput(f"{action} applies only to instances that are {' or '.join(statuses)}")
    # What starts during the change was not in the count that the operator saw.
    chosen = replace(wanted, until=min(wanted.until or now_ms() + 1, now_ms() + 1))
    count = await services.get(InstanceSearch).count(workspace, chosen, statuses)
    if not dry_run:
        detail = f"{count} instances: {describe(wanted)}"
        await services.get(Audit).add(workspace, by, action, flow=wanted.flow, detail=detail)
    return chosen, count


async def retry_record(services: Services, record: Record, *, by: str, in_bulk: bool) -> None:
    lane: Lane = "bulk" if in_bulk and record.lane == "live" else record.lane
    now = now_ms()
    if record.stage is Stage.STUCK and record.problem:
        if record.problem.kind != "lost":
            advice = (
                "run `genjin recover`" if record.problem.kind == "behind" else "its workflow keeps trying by itself"
            )
            raise Conflict(f"{record.problem.detail}: {advice}")
        transition = transitions.relaunch(record, now)
    else:
        state = await _state_to_retry(services, record)
        definition = await services.get(Catalog).pinned(record)
        machine = Machine(definition, state)
        machine.retry(by, now)
        if record.lock:
            await _take_lock_again(services, record, record.lock)
        listens = subscription.match_keys() if (subscription := record.subscription(definition)) else []
        transition = transitions.retry(record, machine.state, machine.trace, listens, lane, now)
    try:
        if not await services.get(Instances).apply(record.ref, transition):
            raise Conflict("it changed meanwhile")
    except DuplicateKeyError:
        raise Conflict("it has entered again since") from None
    services.get(WorkNotices).announce(f"starts.{lane}")
    if record.kind == "job":
        await services.get(DeadLetters).redriven(record.ref, now)


async def _state_to_retry(services: Services, record: Record) -> State:
    if record.status not in _RETRYABLE:
        raise Conflict(f"it is {record.status}, and only a failed or expired instance can be retried")
    if record.stage is Stage.ENDING:
        raise Conflict("it is still withdrawing what it sent: try again in a moment")
    if record.stage is Stage.PURGED or not (state := record.state()):
        raise Conflict("its ledger is past retention, so a retry could repeat a message")
    latest = await services.get(Instances).latest(record.id, record.caseless_id)
    if latest and latest.ref != record.ref:
        raise Conflict("it has entered again since")
    # A void that the inbox has forgotten could not be applied.
    oldest_event = now_ms() - parse_duration(services.settings.retention.inbox)
    if record.kind == "flow" and (record.ended_at or 0) < oldest_event:
        raise Conflict("it ended before the oldest event that the inbox keeps, so it may have missed a void")
    for thread in state.threads:
        entry = await services.get(Ledger).get(thread.effect_key) if thread.effect_key else None
        if entry and entry.state == "unknown":
            raise Conflict(f"the message of {thread.step} may have gone out, and genjin never sends one twice")
    return state


async def _take_lock_again(services: Services, record: Record, name: str) -> None:
    lock = await services.get(Locks).get(name)
    holder = await services.get(Instances).status(lock.holder) if lock and lock.holder != record.ref else None
    if lock and holder and holder.status == "running":
        raise Conflict(f"{lock.instance} now holds its exclusion group")
    if not await services.get(Locks).take(record, lock):
        raise Conflict("another instance has just taken its exclusion group")


async def approve(
    services: Services, workspace: str, instance: str, choice: str, *, by: str, step: str | None = None
) -> JsonObject:
    """Answer an `askApproval` in the place of the person asked. The first answer stored wins."""
    record, now = await services.get(InstanceSearch).one(workspace, instance), now_ms()
    state = record.state() if record.status == "running" else None
    asked = [
        effect
        for effect in (state.effects.values() if state else ())
        if traits(effect.action).question and effect.phase == "watching" and now <= effect.deadline
        if step in (None, effect.step)
    ]
    if not asked:
        raise Conflict(f"{instance} is not waiting for an approval (it is {record.status} at {record.step})")
    if len(asked) > 1:
        raise InvalidInput(f"{instance} waits for several approvals: name one of {', '.join(e.step for e in asked)}")
    options = [str(option) for option in asked[0].arguments["options"]]
    if choice not in options:
        raise InvalidInput(f"{choice!r} is not an option: choose one of {', '.join(options)}")
    data = {"taskId": asked[0].key, "choice": choice, "employeeId": by}
    answer = Event(id=f"answer:{asked[0].key}", type=CARD_CLICKED, time=now, data=data, source="operator", dated=False)
    if not await services.get(Inbox).store(workspace, [answer]):
        raise Conflict(f"{instance} has been answered already")
    await services.get(Audit).add(workspace, by, "approve", flow=record.flow, detail=f"{instance}: {choice}")
    return {"id": instance, "step": asked[0].step, "choice": choice}
