"""The call that makes a task, and what WeCom's answer means for each member."""

from collections.abc import Sequence
from contextlib import suppress

from pymongo.errors import DuplicateKeyError, PyMongoError

from activities.action import RefusedAtTheGate
from activities.effects import through_outages
from activities.tasks.members import Members, message_of, recipient
from activities.wecom_action import until_accepted, until_there_is_room
from adapters.background import for_each
from adapters.checkpoints import checkpoint
from adapters.clock import now_ms
from adapters.http.request import BeforeSend
from adapters.mongo.ledger import LedgerEntry
from adapters.mongo.task_members import TaskMembers
from adapters.mongo.tasks import Leased, LeaseLost, Origin, Task, Tasks
from adapters.services import Services
from adapters.wecom import mass_send
from adapters.wecom.api import Api
from adapters.wecom.errcodes import NeedsAdmin, error_of
from adapters.wecom.half_added import NOT_A_CONTACT
from adapters.wecom.media import Uploads
from adapters.wecom.quota import OverQuota
from genjin.actions.wecom import SendText
from genjin.durations import SECOND, parse_duration
from genjin.errors import ActionError, RetryableError, UnknownOutcome
from genjin.machine.outcomes import Failed, Outcome, Returned

FIRST_READ = 2 * SECOND


def plan(task: str, origin: Origin, message: SendText) -> Task:
    return Task(id=task, state="planned", origin=origin, sender=message.employee_id, to_groups=bool(message.group_id))


async def make(
    services: Services, leased: Leased, members: Members, entries: Sequence[LedgerEntry], last_check: BeforeSend
) -> int | None:
    """For a task that is marked as `called`. If members are back in their gathering: how long they should wait."""
    task, tasks = leased.task, services.get(Tasks)
    checkpoint("task.calling", "anyone")
    try:
        msgid, refused = await _call(services, leased, entries, last_check)
    except UnknownOutcome:
        await leased.come_back(now_ms())
        return None
    except (RefusedAtTheGate, LeaseLost, PyMongoError, ActionError) as error:
        try:
            await through_outages(lambda: leased.change(state="planned"))
        except LeaseLost:
            await through_outages(lambda: tasks.report_no_call(task))
            return 0
        return await _not_made(services, leased, members, entries, error)
    checkpoint("task.answered", "anyone")
    try:
        await through_outages(lambda: leased.change(state="made", msgid=msgid, refused=refused))
    except LeaseLost, DuplicateKeyError:
        if not await through_outages(lambda: tasks.report_late_answer(task, msgid, refused)):
            # Its members have moved on, so nothing would withdraw this task for them.
            with suppress(ActionError):
                await mass_send.cancel(Api(services, task.origin.workspace), msgid)
        return None
    checkpoint("task.made", "anyone")
    await accept(services, leased, members, entries)
    return None


async def _call(
    services: Services, leased: Leased, entries: Sequence[LedgerEntry], last_check: BeforeSend
) -> tuple[str, list[str]]:
    async def before_send() -> None:
        await last_check()
        leased.require_lease()

    task, message = leased.task, message_of(services, entries[0])
    api = Api(services, task.origin.workspace, before_send=before_send)
    async with services.get(Uploads).message(api, message.text, message.attachments) as fields:
        recipients = [recipient(entry) for entry in entries]
        return await mass_send.create(api, fields, recipients, sender=task.sender, to_groups=task.to_groups)


async def _not_made(
    services: Services, leased: Leased, members: Members, entries: Sequence[LedgerEntry], error: Exception
) -> int | None:
    """A new message's step has its own policy for errors. One that had been accepted waits, up to its deadline."""
    is_batch = leased.task.origin.batched
    if isinstance(error, OverQuota):
        await members.settle([(e, until_there_is_room(error)) for e in entries if e.state == "queued" and not is_batch])
    elif isinstance(error, ActionError):
        may_pass = isinstance(error, RetryableError | NeedsAdmin)
        await _refuse(
            services, leased.task, members, [e for e in entries if e.state == "queued" or not may_pass], error
        )
    wait = (error.retry_after_ms or 0) if isinstance(error, ActionError) else 0
    return wait if await give_back(services, leased, members, wait) else None


async def give_back(services: Services, leased: Leased, members: Members, wait: int = 0) -> bool:
    """No task was made. True if any member is back in its gathering; a new message on its own goes back to its step."""
    origin, entries = leased.task.origin, await members.present()
    if origin.batched or origin.replaces:
        await services.get(TaskMembers).move(entries, members.task, origin.gathering)
        checkpoint("task.emptied", "anyone")
        await services.get(Tasks).open_gathering(origin, now_ms() + max(wait, SECOND))
    else:
        await members.settle([(entry, Returned()) for entry in entries])
        entries = []
    await leased.finish()
    return bool(entries)


async def accept(services: Services, leased: Leased, members: Members, entries: Sequence[LedgerEntry]) -> None:
    task, refused = leased.task, set(leased.task.refused)
    assert task.msgid
    included = [entry for entry in entries if recipient(entry) not in refused]
    await members.accept(included, task.msgid, task.called_at)
    left_out = [entry for entry in entries if recipient(entry) in refused]
    await _refuse(services, task, members, left_out, error_of(mass_send.NOBODY_CAN_GET_IT))
    if not included:
        await leased.finish()
        return
    deadline = min(entry.deadline or task.called_at + entry.timeout for entry in included)
    remind_after = Api(services, task.origin.workspace).app.remind_after
    await leased.come_back(
        min(now_ms() + FIRST_READ, deadline),
        lane="bulk",
        state="open",
        size=len(included),
        deadline=deadline,
        remind_at=task.called_at + parse_duration(remind_after) if remind_after else None,
    )


async def _refuse(
    services: Services, task: Task, members: Members, entries: Sequence[LedgerEntry], error: ActionError
) -> None:
    settled: list[tuple[LedgerEntry, Outcome]] = []

    async def judge(entry: LedgerEntry) -> None:
        own, wait = error, None
        if error.code in NOT_A_CONTACT:
            own = error_of(int(error.code), about=recipient(entry))
            if entry.state == "queued" and not task.to_groups:
                wait = await until_accepted(services, entry.workspace, task.sender, recipient(entry), error)
        settled.append((entry, wait or Failed.of(own)))

    await for_each(entries, judge, at_once=16)
    await members.settle(settled)
