"""What an operator does to instances: cancel, retry, approve. Each works while no worker is running."""

from collections.abc import Sequence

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
from engine.operations.bulk import Changed, Obstacle, change_each, describe, up_to_now
from engine.results import Result
from genjin.actions.catalog import traits
from genjin.durations import parse_duration
from genjin.errors import Conflict, InvalidInput
from genjin.events import Event
from genjin.machine.interpreter import Machine
from genjin.machine.state import State, Status
from genjin.matching import CARD_CLICKED

_RETRYABLE: tuple[Status, ...] = ("failed", "expired")


class Approved(Result):
    id: str
    step: str
    choice: str


async def cancel(
    services: Services, workspace: str, wanted: InstanceFilter, *, by: str, reason: str | None = None, dry_run: bool
) -> Changed:
    """Once this returns, the gate refuses every action of the cancelled instances."""
    search, why = services.get(InstanceSearch), f"cancelled by {by}" + (f": {reason[:400]}" if reason else "")
    if wanted.id is not None:
        record = await search.one(workspace, wanted.id)
        if dry_run:
            return Changed(matched=1)
        if not await services.get(Instances).apply(record.ref, transitions.stop("cancelled", why, now_ms())):
            ended = await search.one(workspace, wanted.id, record.entry)
            raise Obstacle("alreadyEnded", status=ended.status).to("cancel", wanted.id)
        services.get(WorkNotices).announce("wakes.live")
        await services.get(Audit).add(workspace, by, "cancel", flow=record.flow, detail=wanted.id)
        return Changed(matched=1, changed=1)
    chosen, count = await _choose(services, workspace, wanted, ["running"], action="cancel", by=by, dry_run=dry_run)
    if dry_run:
        return Changed(matched=count)
    count = await search.apply(workspace, chosen, transitions.stop("cancelled", why, now_ms(), lane="bulk"))
    services.get(WorkNotices).announce("wakes.bulk")
    return Changed(matched=count, changed=count)


async def retry(services: Services, workspace: str, wanted: InstanceFilter, *, by: str, dry_run: bool) -> Changed:
    """Each instance goes on at its step, after the events stored since it ended.

    One that is stuck because its workflow is lost gets a new workflow.
    """
    search = services.get(InstanceSearch)
    if wanted.id is not None:
        record = await search.one(workspace, wanted.id)
        if not dry_run:
            try:
                await retry_record(services, record, by=by, in_bulk=False)
            except Obstacle as obstacle:
                raise obstacle.to("retry", wanted.id) from None
            await services.get(Audit).add(workspace, by, "retry", flow=record.flow, detail=wanted.id)
        return Changed(matched=1, changed=0 if dry_run else 1)
    statuses: Sequence[Status] = ["running"] if wanted.stuck else _RETRYABLE
    chosen, count = await _choose(services, workspace, wanted, statuses, action="retry", by=by, dry_run=dry_run)
    if dry_run:
        return Changed(matched=count)
    pages = search.each(workspace, chosen, statuses)
    return await change_each(pages, lambda record: retry_record(services, record, by=by, in_bulk=True))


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
    """Count the matches. The change is audited before it begins, so that an interrupted one is in the audit too."""
    if wanted.status not in (None, *statuses):
        raise InvalidInput(f"{action} applies only to instances that are {' or '.join(statuses)}")
    chosen = up_to_now(wanted)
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
            raise Obstacle(record.problem.kind, detail=record.problem.detail)
        transition = transitions.relaunch(record, now)
    else:
        state = await _state_to_retry(services, record)
        definition = await services.get(Catalog).pinned(record)
        machine = Machine(definition, state)
        if state.status not in _RETRYABLE:
            raise Obstacle("notRetryable", status=state.status)
        machine.retry(by, now)
        if record.lock:
            await _take_lock_again(services, record, record.lock)
        listens = subscription.match_keys() if (subscription := record.subscription(definition)) else []
        transition = transitions.retry(record, machine.state, machine.trace, listens, lane, now)
    try:
        if not await services.get(Instances).apply(record.ref, transition):
            raise Obstacle("changedMeanwhile")
    except DuplicateKeyError:
        raise Obstacle("enteredAgain") from None
    services.get(WorkNotices).announce(f"starts.{lane}")
    if record.kind == "job":
        await services.get(DeadLetters).redriven(record.ref, now)


async def _state_to_retry(services: Services, record: Record) -> State:
    if record.status not in _RETRYABLE:
        raise Obstacle("notRetryable", status=record.status)
    if record.stage is Stage.ENDING:
        raise Obstacle("stillWithdrawing")
    if record.stage is Stage.PURGED or not (state := record.state()):
        raise Obstacle("ledgerPurged")
    latest = await services.get(Instances).latest(record.id, record.caseless_id)
    if latest and latest.ref != record.ref:
        raise Obstacle("enteredAgain")
    # An event that voids it may have come since it ended, and have been deleted from the inbox.
    oldest_event = now_ms() - parse_duration(services.settings.retention.inbox)
    if record.kind == "flow" and (record.ended_at or 0) < oldest_event:
        raise Obstacle("inboxPurged")
    for thread in state.threads:
        entry = await services.get(Ledger).get(thread.effect_key) if thread.effect_key else None
        if entry and entry.state == "unknown":
            raise Obstacle("unknownMessage", step=thread.step)
    return state


async def _take_lock_again(services: Services, record: Record, name: str) -> None:
    lock = await services.get(Locks).get(name)
    holder = await services.get(Instances).status(lock.holder) if lock and lock.holder != record.ref else None
    if lock and holder and holder.status == "running":
        raise Obstacle("groupTaken", instance=lock.instance)
    if not await services.get(Locks).take(record, lock):
        raise Obstacle("groupJustTaken")


async def approve(
    services: Services, workspace: str, instance: str, choice: str, *, by: str, step: str | None = None
) -> Approved:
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
    return Approved(id=instance, step=asked[0].step, choice=choice)
