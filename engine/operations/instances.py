"""What an operator does to instances: cancel, retry, approve. Each takes effect with or without a worker."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import asdict, replace

from pymongo.errors import DuplicateKeyError

from adapters.clock import now_ms
from adapters.mongo.audit import Audit
from adapters.mongo.bell import Bell
from adapters.mongo.connection import Document
from adapters.mongo.dead_letters import DeadLetters
from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances, trigger_of
from adapters.mongo.ledger import Ledger
from adapters.mongo.locks import Locks
from adapters.services import Services
from adapters.temporal import Temporal
from engine.reports.instances import InstanceFilter, find_row, instance_query
from engine.runtime.starter import definition_of
from genjin.durations import parse_duration
from genjin.errors import Conflict, InvalidInput, Unavailable
from genjin.events import Event
from genjin.jsondata import JsonObject, to_text
from genjin.machine.interpreter import Machine
from genjin.machine.state import dump_state, load_state
from genjin.matching import CARD_CLICKED, Subscription
from genjin.steps.action import ASK_APPROVAL

_AT_ONCE = 20
_WAKE_PATIENCE_S = 2
_MOST_REFUSALS_LISTED = 100


async def cancel(
    services: Services, workspace: str, wanted: InstanceFilter, *, by: str, reason: str | None = None, dry_run: bool
) -> JsonObject:
    """`{matched, changed, refused}`. From its return on, nothing of a cancelled instance passes the gate."""
    why = f"cancelled by {by}" + (f": {reason[:400]}" if reason else "")
    reachable = True

    async def one(row: Document) -> None:
        nonlocal reachable
        if not await services.get(Instances).stop(row["_id"], "cancelled", why):
            raise Conflict(f"it has already ended as {row['status']}" if row["status"] != "running" else "it has ended")
        if reachable:
            # If this does not wake it, the reconciler does.
            try:
                async with asyncio.timeout(_WAKE_PATIENCE_S):
                    await services.get(Temporal).wake(row["id"], "cancelled")
            except (Unavailable, TimeoutError):
                reachable = False

    return await _apply(services, workspace, wanted, ["running"], one, action="cancel", by=by, dry_run=dry_run)


async def retry(services: Services, workspace: str, wanted: InstanceFilter, *, by: str, dry_run: bool) -> JsonObject:
    """`{matched, changed, refused}`. Each goes on at its step, after the events stored since it ended."""

    async def one(row: Document) -> None:
        await retry_row(services, row, by=by, in_bulk=wanted.id is None)

    return await _apply(services, workspace, wanted, ["failed", "expired"], one, action="retry", by=by, dry_run=dry_run)


async def retry_row(services: Services, row: Document, *, by: str, in_bulk: bool) -> None:
    instances, now = services.get(Instances), now_ms()
    await _require_retryable(services, row)
    definition = await definition_of(services, row)
    machine = Machine(definition, load_state(row["state"]))
    machine.retry(by, now)
    if "lock" in row:
        await _take_lock_again(services, row)
    revision = row["revision"] + 1
    values = {"status": "running", "revision": revision, "state": dump_state(machine.state)}
    if subscription := Subscription.of(row["workspace"], definition, trigger_of(row), row["_id"]):
        values["listens"] = subscription.tokens()
    if in_bulk and row["lane"] == "live":
        values["lane"] = row["lane"] = "bulk"
    change = {
        "$set": values,
        "$unset": dict.fromkeys(("reason", "endedAt", "error", "purge", "tries"), ""),
        "$push": {"trace": {"revision": revision, "lines": to_text(machine.trace)}},
    }
    try:
        if not await instances.relaunch(row, change):
            raise Conflict("it changed meanwhile")
    except DuplicateKeyError:
        raise Conflict("it has entered again since") from None
    services.get(Bell).ring(f"starts.{row['lane']}")
    if row["kind"] == "job":
        await services.get(DeadLetters).redriven(row["_id"], now)


async def _require_retryable(services: Services, row: Document) -> None:
    if row["status"] not in ("failed", "expired"):
        raise Conflict(f"it is {row['status']}, and only a failed or expired instance can be retried")
    if row.get("open"):
        raise Conflict("it is still withdrawing what it sent: try again in a moment")
    if row.get("purged") or "state" not in row:
        raise Conflict("its ledger is past retention, so a retry could repeat a message")
    latest = await services.get(Instances).latest(row["id"])
    if latest and latest["_id"] != row["_id"]:
        raise Conflict("it has entered again since")
    # A void that the inbox has forgotten could not be applied.
    if row["kind"] == "flow" and row["endedAt"] < now_ms() - parse_duration(services.settings.retention.inbox):
        raise Conflict("it ended before the oldest event that the inbox keeps, so it may have missed a void")
    for thread in load_state(row["state"]).threads:
        entry = await services.get(Ledger).get(thread.effect_key) if thread.effect_key else None
        if entry and entry["state"] == "unknown":
            raise Conflict(f"the message of {thread.step} may have gone out, and genjin never sends one twice")


async def _take_lock_again(services: Services, row: Document) -> None:
    locks = services.get(Locks)
    lock = await locks.get(row["lock"])
    holder = await services.get(Instances).standing(lock["holder"]) if lock and lock["holder"] != row["_id"] else None
    if lock and holder and holder["status"] == "running":
        raise Conflict(f"{lock['instance']} now holds its exclusion group")
    if not await locks.take(row, trigger_of(row).id, lock):
        raise Conflict("another instance has just taken its exclusion group")


async def _apply(
    services: Services,
    workspace: str,
    wanted: InstanceFilter,
    statuses: list[str],
    one: Callable[[Document], Awaitable[None]],
    *,
    action: str,
    by: str,
    dry_run: bool,
) -> JsonObject:
    if wanted.id is not None:
        row = await find_row(services, workspace, wanted.id)
        if not dry_run:
            try:
                await one(row)
            except Conflict as error:
                raise Conflict(f"cannot {action} {wanted.id}: {error}") from None
            await services.get(Audit).add(workspace, by, action, flow=row["flow"], detail=wanted.id)
        return {"matched": 1, "changed": 0 if dry_run else 1, "refused": []}
    if wanted.status not in (None, *statuses):
        raise InvalidInput(f"{action} applies only to instances that are {' or '.join(statuses)}")
    # What starts during the change was not in the count that the operator saw.
    bounded = replace(wanted, until=min(wanted.until or now_ms() + 1, now_ms() + 1))
    query = await instance_query(services, workspace, bounded) | {"status": wanted.status or {"$in": statuses}}
    rows = services.get(Instances).collection
    if dry_run:
        return {"matched": await rows.count_documents(query), "changed": 0, "refused": []}
    refs = [row["_id"] async for row in rows.find(query, {"_id": True})]

    async def by_ref(ref: str) -> None:
        if row := await services.get(Instances).get(ref):
            try:
                await one(row)
            except Conflict as error:
                raise Conflict(f"{row['id']}: {error}") from None

    chosen = ", ".join(f"{name}={value}" for name, value in asdict(wanted).items() if value) or "all"
    await services.get(Audit).add(workspace, by, action, flow=wanted.flow, detail=f"{len(refs)} instances: {chosen}")
    return await change_each(refs, by_ref)


async def change_each(ids: list[str], change: Callable[[str], Awaitable[None]]) -> JsonObject:
    """One that is refused does not stop the others. `refused` gives the first reasons."""
    pending, refused = iter(ids), []

    async def work() -> None:
        for one in pending:
            try:
                await change(one)
            except Conflict as error:
                refused.append(str(error))

    await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
    return {"matched": len(ids), "changed": len(ids) - len(refused), "refused": refused[:_MOST_REFUSALS_LISTED]}


async def approve(
    services: Services, workspace: str, instance: str, choice: str, *, by: str, step: str | None = None
) -> JsonObject:
    """Answer an `askApproval` in the place of the person asked. The first answer stored wins."""
    row, now = await find_row(services, workspace, instance), now_ms()
    effects = load_state(row["state"]).effects.values() if row["status"] == "running" and "state" in row else ()
    asked = [e for e in effects if e.action == ASK_APPROVAL and e.phase == "watching" and step in (None, e.step)]
    if not (asked := [effect for effect in asked if now <= effect.deadline]):
        raise Conflict(f"{instance} is not waiting for an approval (it is {row['status']} at {row.get('step')})")
    if len(asked) > 1:
        raise InvalidInput(f"{instance} waits for several approvals: name one of {', '.join(e.step for e in asked)}")
    options = [str(option) for option in asked[0].arguments["options"]]
    if choice not in options:
        raise InvalidInput(f"{choice!r} is not an option: choose one of {', '.join(options)}")
    data = {"taskId": asked[0].key, "choice": choice, "employeeId": by}
    answer = Event(id=f"answer:{asked[0].key}", type=CARD_CLICKED, time=now, data=data, source="operator")
    if not await services.get(Inbox).store(workspace, [answer]):
        raise Conflict(f"{instance} has been answered already")
    await services.get(Audit).add(workspace, by, "approve", flow=row["flow"], detail=f"{instance}: {choice}")
    return {"id": instance, "step": asked[0].step, "choice": choice}
