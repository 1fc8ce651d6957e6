"""Each member passes the gate just before its task is made. Its instance's saved state says what it wants."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from activities.gate import Gate
from activities.tasks.members import describe, taken_out, why_leaving
from adapters.mongo.catalog import Catalog
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import LedgerEntry
from adapters.mongo.record import Record
from adapters.mongo.task_members import TaskMembers
from adapters.services import Services
from genjin.actions.wecom import SEND_TEXT
from genjin.errors import ActionError, PermanentError
from genjin.machine.outcomes import Failed, Held, Outcome, Skipped
from genjin.machine.payloads import InboxQuery
from genjin.machine.state import Effect

Checked = LedgerEntry | Outcome | None
"""The entry as it may go; or the outcome with which it leaves; or None if it must wait."""

# Other work gets the event loop between so many members.
_AT_ONCE = 100


async def check_all(services: Services, entries: Sequence[LedgerEntry]) -> list[Checked]:
    checked: list[Checked] = []
    for start in range(0, len(entries), _AT_ONCE):
        checked += await asyncio.gather(*(_check(services, entry) for entry in entries[start : start + _AT_ONCE]))
    return checked


async def _check(services: Services, entry: LedgerEntry) -> Checked:
    record = await services.get(Instances).get(entry.ref)
    if reason := why_leaving(entry, record):
        return taken_out(entry, reason)
    assert record
    if record.problem or (state := record.state()) is None:
        return None
    if (effect := state.effects.get(entry.key)) is None:
        return taken_out(entry, "branch")
    if effect.phase not in ("queued", "watching"):
        return None
    query = InboxQuery(
        ref=record.ref,
        revision=record.revision,
        subscription=record.subscription(await services.get(Catalog).pinned(record)),
        cursor=state.cursor,
        upgrades=state.upgrades,
    )
    # A task that is replaced was made inside the window, and the employee could have sent it at any hour.
    is_new = entry.state == "queued"
    refusal = await services.get(Gate).check(effect if is_new else replace(effect, window=None), query, record)
    if isinstance(refusal, Skipped):
        return refusal if is_new else taken_out(entry, refusal.reason)
    if refusal:
        return refusal if is_new and isinstance(refusal, Held) else None
    return await _as_worded_now(services, entry, effect, record)


async def _as_worded_now(services: Services, entry: LedgerEntry, effect: Effect, record: Record) -> Checked:
    try:
        message = SEND_TEXT.read(effect.arguments, record.trigger.data)
        if message.route(record.trigger.source) != "task":
            raise PermanentError("bad_argument", "an upgrade cannot move a waiting message to another route")
    except ActionError as error:
        return Failed.of(error)
    member, arguments = describe(message, effect.message)
    return entry if member == entry.member else await services.get(TaskMembers).reword(entry, member, arguments)
