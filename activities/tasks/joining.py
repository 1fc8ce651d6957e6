"""How a message becomes a member, and how its instance takes it out again."""

import secrets
from contextlib import suppress

from pymongo.errors import PyMongoError

from activities.action import Call, RefusedAtTheGate
from activities.effects import through_outages
from activities.tasks import making
from activities.tasks.members import Members, describe, outcomes
from adapters.checkpoints import checkpoint
from adapters.clock import monotonic_ms, now_ms, sleep
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Claim, Ledger, LedgerEntry
from adapters.mongo.record import Record
from adapters.mongo.task_members import RECALLED, TaskMembers
from adapters.mongo.tasks import LeaseLost, Origin, Tasks
from adapters.services import Services
from genjin.actions.wecom import SendText
from genjin.durations import SECOND
from genjin.identity import ref_of
from genjin.jsondata import digest
from genjin.language.holds import SendWindow
from genjin.machine.outcomes import Failed, Outcome, Queued, Returned

# Long enough for the messages of one moment to arrive, and short enough that one on its own waits under 3 seconds.
_OPEN_AT_LEAST = 1500
_WITHDRAWAL_TAKES = 10 * SECOND

_STILL_TRYING = Failed("retryable", "not_withdrawn", "not withdrawn so far, and genjin keeps trying")


async def join(message: SendText, call: Call) -> Outcome:
    assert call.claim
    record = await call.services.get(Instances).as_started(ref_of(call.key))
    assert record
    effect = call.claim.effect
    origin = _origin(record, message, effect.window, batched=bool(effect.message and effect.message.batched))
    return await (_join_gathering if origin.batched else _make_alone)(call, call.claim, origin, message)


def _origin(record: Record, message: SendText, window: SendWindow | None, *, batched: bool) -> Origin:
    sender = (message.employee_id or "").lower()
    own = sender if sender == record.employee else None
    return Origin(
        workspace=record.workspace,
        flow=record.flow,
        batched=batched,
        zone=record.zone,
        window=window.model_dump(mode="json", by_alias=True, exclude_defaults=True) if window else None,
        gathering=f"gathering:{digest(record.workspace, record.flow, sender, own)}",
        employee=own,
    )


async def _queue(call: Call, claim: Claim, task: str, message: SendText) -> bool:
    store, described = call.services.get(TaskMembers), describe(message, claim.effect.message)
    return await through_outages(lambda: store.queue(call.key, claim.owner, task, *described))


async def _join_gathering(call: Call, claim: Claim, origin: Origin, message: SendText) -> Outcome:
    tasks, facts = call.services.get(Tasks), claim.effect.message
    assert facts

    async def open_gathering() -> None:
        await through_outages(lambda: tasks.open_gathering(origin, now_ms() + _OPEN_AT_LEAST, facts.due_at))

    if not tasks.was_opened_here(origin.gathering):
        await open_gathering()
    if not await _queue(call, claim, origin.gathering, message):
        return Returned()
    checkpoint("queued", message.customer_id)
    await open_gathering()
    return Queued()


async def _make_alone(call: Call, claim: Claim, origin: Origin, message: SendText) -> Outcome:
    services, ledger = call.services, call.services.get(Ledger)
    planned = making.plan(secrets.token_hex(12), origin, message)
    called = planned.model_copy(update={"state": "called", "called_at": now_ms()})
    leased = await through_outages(lambda: services.get(Tasks).add_leased(called))
    refusals: list[RefusedAtTheGate] = []

    async def last_check() -> None:
        try:
            await call.before_send()
        except RefusedAtTheGate as refusal:
            refusals.append(refusal)
            raise

    async with leased.renewed():
        entry = (
            await through_outages(lambda: ledger.get(call.key))
            if await _queue(call, claim, called.id, message)
            else None
        )
        if entry is None or entry.task != called.id:
            return Returned()
        with suppress(LeaseLost, PyMongoError):
            # Whatever is left undone here, the worker that takes the task over does.
            await making.make(services, leased, Members(services, called.id, wakes=False), [entry], last_check)
    if refusals:
        raise refusals[0]
    known = outcomes(ledger, await through_outages(lambda: ledger.get(call.key)), knows_accepted=False)
    return known[0] if known else Queued()


async def leave(services: Services, key: str, why: str | None, *, knows_accepted: bool) -> Outcome:
    """Without a reason, it leaves only if its task has not been made. The answer is the next thing that came of it."""
    ledger, began, stirred = services.get(Ledger), monotonic_ms(), None
    await services.get(TaskMembers).ask_to_leave(key, why or RECALLED)
    while True:
        entry = await ledger.get(key)
        if entry and entry.task and entry.task != stirred and entry.withdraw_at:
            await services.get(Tasks).stir(stirred := entry.task)
        if known := outcomes(ledger, entry, knows_accepted=knows_accepted):
            return known[0]
        if (waited := monotonic_ms() - began) > _WITHDRAWAL_TAKES:
            return _STILL_TRYING if knows_accepted else Queued()
        await sleep(max(waited // 4, 20))


async def adopt(services: Services, entry: LedgerEntry, record: Record, message: SendText, msgid: str | None) -> None:
    """Gives a task to an entry that has none. Without `msgid`, it is not known whether WeCom made one."""
    tasks, state = services.get(Tasks), record.state()
    effect = state.effects.get(entry.key) if state else None
    origin = _origin(record, message, effect.window if effect else None, batched=False)
    known = await tasks.with_msgid(msgid) if msgid else None
    task = known or making.plan(f"adopted:{msgid or entry.key}", origin, message).model_copy(
        update={"state": "open" if msgid else "called", "called_at": entry.claimed_at, "msgid": msgid}
    )
    await tasks.add(task, due=now_ms() + 10 * SECOND)
    await services.get(TaskMembers).adopt(entry, task.id, *describe(message, effect.message if effect else None))
    await tasks.stir(task.id)
