"""An open task is read now and then, and at once when something has happened to one of its members."""

from contextlib import nullcontext, suppress

from activities.tasks import reading, replacing
from activities.tasks.making import FIRST_READ
from activities.tasks.members import Members
from activities.tasks.reminding import remind_if_due
from activities.tasks.turns import Turns
from adapters.clock import now_ms
from adapters.mongo.ledger import LedgerEntry
from adapters.mongo.tasks import Leased
from adapters.services import Services
from adapters.wecom import mass_send
from adapters.wecom.api import Api
from adapters.wecom.quota import Quota
from genjin.durations import HOUR, MINUTE
from genjin.errors import ActionError
from genjin.machine.outcomes import Failed

_LONGEST_GAP = HOUR
_LONGEST_GAP_OF_A_BATCH = 5 * MINUTE

_CANCELLED_ELSEWHERE = Failed(
    "unknown", mass_send.CANCELLED, "somebody else cancelled the task, and WeCom no longer says whether it was sent"
)


async def step(services: Services, leased: Leased) -> None:
    task, members = leased.task, Members(services, leased.task.id)
    entries: list[LedgerEntry] | None = None
    if task.changes != task.changes_seen or task.deadline <= now_ms() or task.state == "cancelling":
        entries = await replacing.replace_if_needed(services, leased, members)
        if entries is None:
            return
    read_at = task.read_at
    if entries != [] and min(read_at, task.remind_at or read_at) <= now_ms():
        entries = await _read(services, leased, members, entries)
        # A batch is read more often: it is one call for many messages.
        longest = max(_LONGEST_GAP // task.size, _LONGEST_GAP_OF_A_BATCH)
        read_at = now_ms() + min(max(2 * (now_ms() - task.called_at), FIRST_READ), longest)
    if entries == []:
        await leased.finish()
        return
    deadline = min(entry.deadline or 0 for entry in entries) if entries else task.deadline
    remind_at = leased.task.remind_at
    due = min(read_at, deadline, remind_at if remind_at and remind_at > now_ms() else read_at)
    values = {"state": "open", "read_at": read_at, "deadline": deadline, "changes_seen": task.changes}
    await leased.come_back(due, lane="live" if due == deadline else "bulk", **values)


async def _read(
    services: Services, leased: Leased, members: Members, entries: list[LedgerEntry] | None
) -> list[LedgerEntry] | None:
    """The members that remain, if they had to be fetched. A task that merely cannot be read is still watched."""
    api, msgid = Api(services, leased.task.origin.workspace), leased.task.msgid
    assert msgid
    with suppress(ActionError):
        await _leave_room_for_withdrawals(api)
        try:
            holders = await mass_send.holders(api, msgid)
        except ActionError as error:
            if error.code != mass_send.CANCELLED:
                raise
            await members.settle([(entry, _CANCELLED_ELSEWHERE) for entry in await members.present()])
            return []
        if any(holder.has_sent for holder in holders):
            # A task that somebody has yet to send may have to be withdrawn, so it must not wait for a turn.
            is_sent = all(holder.has_sent for holder in holders)
            async with services.get(Turns).taken_for(leased.task.size) if is_sent else nullcontext():
                rest = await reading.settle_sent(api, msgid, holders, members, entries or await members.present())
            entries = rest.unsent + rest.under_way
        if entries != []:
            await remind_if_due(api, leased, [holder.employee for holder in holders if not holder.has_sent])
    return entries


async def _leave_room_for_withdrawals(api: Api) -> None:
    """A withdrawal needs a read too, so routine reads get only half of what WeCom allows."""
    quota, name = api.services.get(Quota), f"{api.app.corp_id}:routine reads"
    await quota.spend(name, max(1, api.app.calls_per_minute // 2), MINUTE, "reads of tasks")
    await quota.spend(name, max(1, api.app.calls_per_hour // 2), HOUR, "reads of tasks")
