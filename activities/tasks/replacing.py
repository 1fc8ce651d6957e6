"""Takes members out of a task. Cancelling stops all of it, so the others are gathered for a new one.

A cancelled task cannot be read. So it is read first and cancelled in the very next request, and a new task is made
only if the two were close together.
"""

from collections.abc import Sequence
from typing import Literal

import stamina

from activities.tasks import reading
from activities.tasks.members import Members, message_of, recipient, why_leaving
from adapters.background import report
from adapters.checkpoints import checkpoint
from adapters.clock import now_ms
from adapters.mongo.catalog import Catalog
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import LedgerEntry
from adapters.mongo.record import RecordStatus
from adapters.mongo.task_members import TaskMembers
from adapters.mongo.tasks import Leased, Task, Tasks
from adapters.services import Services
from adapters.wecom import app_messages, mass_send
from adapters.wecom.api import Api
from adapters.wecom.half_added import contact_changes
from genjin.durations import MINUTE, SECOND
from genjin.errors import ActionError, RetryableError
from genjin.machine.outcomes import Failed, Outcome, Withdrawn
from genjin.steps.action import ActionStep

QUIET_FOR, LONGEST_WAIT = 5 * SECOND, 30 * SECOND
"""A new task is made once no member has left for the first of these, or after the second."""

LONGEST_GAP = 2 * SECOND

_MOST_READS = 3
# How long a task that cannot be read is left as it is. Cancelling it blindly leaves all of its members in doubt.
_PATIENCE_FOR_OTHERS, _PATIENCE_AFTER_A_VOID = 2 * MINUTE, SECOND
_NO_SUCH_TASK = "41047"

_IN_DOUBT = Failed("unknown", "replaced", "its task had to be cancelled, and the employee may have sent it just before")
_NOTICE = (
    "群发任务「{text}」已撤回，因为客户名单或内容有变动，马上会有一个新任务。"
    "如果你刚刚已经发送了原任务，请不要再发送新任务。"
)


async def replace_if_needed(services: Services, leased: Leased, members: Members) -> list[LedgerEntry] | None:
    """The members that remain, or None if the task was cancelled or must be come back to."""
    if not (entries := await members.present()):
        return entries
    entries, records = await members.with_opt_outs(entries), await members.records(entries)
    reasons = {e.key: why for e, record in zip(entries, records, strict=True) if (why := why_leaving(e, record))}
    must_go = set(reasons) | await _outdated(services, entries, records)
    if leased.task.state != "cancelling":
        may_stay = len(must_go) < len(entries) and must_go == set(reasons)
        if (
            may_stay
            and (remaining := await _leave_in_if_absent(services, leased, members, entries, reasons)) is not None
        ):
            return remaining
        await leased.change(state="cancelling", cancelling_since=now_ms())
        checkpoint("task.cancelling", "anyone")
    is_urgent = len(reasons) == len(entries) and set(reasons.values()) != {"timeout"}
    patience = _PATIENCE_AFTER_A_VOID if is_urgent else _PATIENCE_FOR_OTHERS
    remaining = await _read_and_cancel(services, leased, members, entries, must_go, patience)
    if leased.task.state == "cancelled":
        await regather(services, leased)
    return remaining


async def _outdated(
    services: Services, entries: Sequence[LedgerEntry], records: Sequence[RecordStatus | None]
) -> set[str]:
    """Those who stay, but not in this task: their wording has changed, or no workflow would notice their void."""
    pairs = [(entry, record) for entry, record in zip(entries, records, strict=True) if record]
    outdated = {entry.key for entry, record in pairs if record.problem and record.problem.kind != "failing"}
    upgraded = [entry for entry, record in pairs if record.upgrades]
    whole = await services.get(Instances).with_refs([entry.ref for entry in upgraded]) if upgraded else {}
    for entry in upgraded:
        flows = (await services.get(Catalog).pinned(whole[entry.ref])).flows.values()
        steps = [flow.by_id.get(entry.step) for flow in flows]
        if entry.member and entry.member.wording not in {s.wording for s in steps if isinstance(s, ActionStep)}:
            outdated.add(entry.key)
    return outdated


async def _leave_in_if_absent(
    services: Services, leased: Leased, members: Members, entries: list[LedgerEntry], reasons: dict[str, str]
) -> list[LedgerEntry] | None:
    """The task cannot reach a customer who is no longer a contact. None if it could reach one who has left it."""
    task = leased.task
    if reasons:
        if task.to_groups or not task.sender:
            return None
        # They are noted first, so that one who comes back just now stirs the task.
        await leased.change(absent=[*{*task.absent, *(recipient(e) for e in entries if e.key in reasons)}])
    for customer in leased.task.absent:
        changes = await contact_changes(services, task.origin.workspace, task.sender, customer)
        if not changes or (changes[-1].type, changes[-1].source) != ("friend.removed", "wecom"):
            return None
    if not reasons:
        return entries
    # It may have been sent before they left, and WeCom may have given some customers to another employee.
    assert task.msgid and task.sender
    try:
        holders = await mass_send.holders(api := Api(services, task.origin.workspace), task.msgid)
    except ActionError:
        return None
    if [holder.employee.lower() for holder in holders] != [task.sender.lower()]:
        return None
    rest = await reading.settle_sent(api, task.msgid, holders, members, entries)
    await members.settle([(entry, Withdrawn(reasons[entry.key])) for entry in rest.unsent if entry.key in reasons])
    return [entry for entry in rest.unsent if entry.key not in reasons] + rest.under_way


async def _read_and_cancel(
    services: Services, leased: Leased, members: Members, entries: list[LedgerEntry], must_go: set[str], patience: int
) -> list[LedgerEntry] | None:
    """If it turns out that nothing needs cancelling: the members that remain."""

    async def before_send() -> None:
        leased.require_lease()

    task, api = leased.task, Api(services, leased.task.origin.workspace, before_send=before_send)
    assert task.msgid
    holders: list[mass_send.Holder] = []
    last_read: Literal["just_before", "earlier", "failed"] = "earlier"
    read_at = 0
    try:
        for _ in range(_MOST_READS):
            known, began = holders, now_ms()
            holders = await mass_send.holders(api, task.msgid)
            if _senders(holders) != _senders(known):
                rest = await reading.settle_sent(api, task.msgid, holders, members, entries)
                if not rest.unsent or not (task.absent or any(entry.key in must_go for entry in rest.unsent)):
                    return rest.unsent + rest.under_way
                await members.settle([(entry, reading.NO_RESULT) for entry in rest.under_way])
                entries, read_at = rest.unsent, 0
            elif now_ms() - (read_at := began) <= LONGEST_GAP // 2:
                break
    except ActionError as error:
        if error.code in (mass_send.CANCELLED, _NO_SUCH_TASK):
            await leased.change(state="cancelled", last_read="earlier")
            return None
        if now_ms() < task.cancelling_since + patience:
            await leased.come_back(now_ms() + max((now_ms() - task.cancelling_since) // 4, 200))
            return None
        last_read, read_at = "earlier" if error.code == mass_send.DISPATCHING else "failed", 0
    checkpoint("task.read", "anyone")
    # Trying again is of use only while the read is fresh. After that, the next step reads first.
    async for attempt in stamina.retry_context(RetryableError, attempts=3, timeout=1, wait_initial=0.05, wait_jitter=0):
        with attempt:
            await mass_send.cancel(api, task.msgid)
    if now_ms() - read_at <= LONGEST_GAP:
        last_read = "just_before"
    checkpoint("task.stopped", "anyone")
    unsent = [holder.employee for holder in holders if not holder.has_sent]
    await leased.change(state="cancelled", last_read=last_read, holders=unsent)
    checkpoint("task.cancelled", "anyone")
    return None


def _senders(holders: Sequence[mass_send.Holder]) -> set[str]:
    return {holder.employee for holder in holders if holder.has_sent}


async def regather(services: Services, leased: Leased) -> None:
    """The step for a task that has been cancelled."""
    task, members = leased.task, Members(services, leased.task.id)
    entries = await members.present()
    judged = [(e, _fate(task, why_leaving(e, r))) for e, r in zip(entries, await members.records(entries), strict=True)]
    await members.settle([(entry, outcome) for entry, outcome in judged if outcome])
    # After a crash they may all be in the gathering already, and it must still be opened.
    if (staying := [entry for entry, outcome in judged if outcome is None]) or not entries:
        changed = {"gathering": f"after:{task.msgid}", "replaces": task.msgid, "to_tell": task.holders}
        origin = task.origin.model_copy(update=changed)
        await services.get(TaskMembers).move(staying, task.id, origin.gathering)
        checkpoint("task.regathered", "anyone")
        await services.get(Tasks).open_gathering(origin, now_ms() + QUIET_FOR)
    await leased.finish()


def _fate(task: Task, why_leaving: str | None) -> Outcome | None:
    if why_leaving and task.last_read != "failed":
        return Withdrawn(why_leaving)
    return None if task.last_read == "just_before" else _IN_DOUBT


async def tell_holders(services: Services, gathering: Leased, member: LedgerEntry) -> None:
    """Only the employee knows whether they sent the old task in the moment between its read and its cancel."""
    origin, text = gathering.task.origin, " ".join(message_of(services, member).text.split())
    notice = _NOTICE.format(text=text[:30] + "…" * (len(text) > 30) or origin.flow)
    try:
        await app_messages.reserve(api := Api(services, origin.workspace), origin.to_tell)
        await app_messages.send(api, origin.to_tell, {"msgtype": "text", "text": {"content": notice}}, repeatable=True)
    except ActionError as error:
        report("task.notice_failed", error, flow=origin.flow)
    await gathering.change(origin=origin.model_copy(update={"to_tell": []}))
