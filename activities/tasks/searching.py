"""The answer to the call was lost, or its worker died. WeCom is asked whether the task was made."""

from collections.abc import Sequence
from enum import Enum, auto

from pymongo.errors import DuplicateKeyError

from activities.tasks import making
from activities.tasks.members import Members, message_of, recipient
from adapters.clock import now_ms
from adapters.mongo.ledger import LedgerEntry
from adapters.mongo.tasks import Leased, Task, Tasks
from adapters.services import Services
from adapters.wecom import mass_send
from adapters.wecom.api import Api
from genjin.durations import MINUTE, parse_duration
from genjin.errors import ActionError
from genjin.machine.outcomes import Failed

_CLOCK_SKEW = MINUTE
_SHORTEST_GAP = 300
# If WeCom cannot be asked, the search goes on for this many times `search_for`.
_PATIENCE = 10

_NEVER_LEARNT = Failed(
    "unknown", "interrupted", "WeCom's answer was lost or its worker stopped, and reading back did not find the task"
)


class _NotFound(Enum):
    SURELY = auto()
    PERHAPS = auto()


async def step(services: Services, leased: Leased) -> None:
    task, members = leased.task, Members(services, leased.task.id)
    if not (entries := await members.present()):
        await leased.finish()
        return
    # The time is not counted from the call. After an outage of MongoDB, its worker may still say that it made none.
    since = task.searching_since or now_ms()
    api, age = Api(services, task.origin.workspace), now_ms() - since
    try:
        found = await _search(services, api, task, entries)
        if not isinstance(found, _NotFound):
            await leased.change(state="made", msgid=found[0], refused=found[1])
            await making.accept(services, leased, members, entries)
            return
    except ActionError, DuplicateKeyError:
        found = _NotFound.PERHAPS
    longest = parse_duration(api.app.search_for) * (1 if found is _NotFound.SURELY else _PATIENCE)
    if age < longest:
        await leased.come_back(min(now_ms() + max(age // 2, _SHORTEST_GAP), since + longest), searching_since=since)
    elif found is _NotFound.SURELY and task.origin.batched:
        await leased.change(state="planned")
        await making.give_back(services, leased, members)
    else:
        await members.settle([(entry, _NEVER_LEARNT) for entry in entries])
        await leased.finish()


async def _search(
    services: Services, api: Api, task: Task, entries: Sequence[LedgerEntry]
) -> tuple[str, list[str]] | _NotFound:
    """WeCom's id of the task, and the recipients that are not in it."""
    text, asked = message_of(services, entries[0]).text, {recipient(entry) for entry in entries}
    since, until = task.called_at - _CLOCK_SKEW, min(now_ms(), task.called_at + 10 * MINUTE) + _CLOCK_SKEW
    alike = await mass_send.with_text(api, text, to_groups=task.to_groups, since=since, until=until)
    owned = await services.get(Tasks).owned([msgid for msgid, _ in alike])
    unreadable, unlisted = False, []
    for msgid, _ in sorted(alike, key=lambda each: abs(each[1] - task.called_at)):
        if msgid in owned:
            continue
        try:
            holders = [holder.employee for holder in await mass_send.holders(api, msgid)]
            reached = {each.recipient for holder in holders for each in await mass_send.results(api, msgid, holder)}
        except ActionError:
            unreadable = True
            continue
        # The same words may have gone to other customers, from another app or by hand.
        if reached and reached <= asked:
            return msgid, sorted(asked - reached)
        if not reached and (not task.to_groups or (task.sender or "").lower() in map(str.lower, holders)):
            unlisted.append(msgid)
    # WeCom lists a task's groups only once it is sent. Until then its words, its sender and its time must do.
    if task.to_groups and len(unlisted) == 1 and not unreadable and not await services.get(Tasks).has_rival(task):
        return unlisted[0], []
    return _NotFound.PERHAPS if unreadable or unlisted else _NotFound.SURELY
