"""A gathering stays open while more messages that fell due together are on their way. Then it becomes tasks."""

import random
import secrets
from collections.abc import Sequence

from activities.action import RefusedAtTheGate
from activities.tasks import making
from activities.tasks.checking import Checked, check_all
from activities.tasks.members import Members, address, asked_to_leave, message_of, taken_out
from activities.tasks.replacing import LONGEST_WAIT, QUIET_FOR, tell_holders
from activities.tasks.turns import Turns
from adapters.background import for_each
from adapters.checkpoints import checkpoint
from adapters.clock import monotonic_ms, now_ms, sleep
from adapters.mongo.catalog import Catalog
from adapters.mongo.enrolments import Enrolments
from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import LedgerEntry
from adapters.mongo.task_members import TaskMembers
from adapters.mongo.tasks import Leased, LeaseLost, Task, Tasks
from adapters.services import Services
from genjin.actions.batches import in_tasks
from genjin.durations import MINUTE, SECOND

_LONGEST_GATHERING = 15 * MINUTE
_SHORTEST_GAP, _LONGEST_GAP = 250, 5 * SECOND
# A member whose instance is just taking in an event is waited for, since leaving it behind costs the employee a tap.
_CHECKS_OF_STRAGGLERS = 6
_CHECK_LASTS = SECOND
_TASKS_AT_ONCE = 8


async def step(services: Services, leased: Leased) -> None:
    task, members = leased.task, Members(services, leased.task.id)
    asked = await members.present(only_leaving=True)
    leavers = [(entry, taken_out(entry, why)) for entry in asked if (why := asked_to_leave(entry))]
    await members.settle(leavers)
    ready_at = task.ready_at
    if leavers and task.origin.replaces:
        ready_at = max(ready_at, min(now_ms() + QUIET_FOR, task.opened_at + LONGEST_WAIT))
    if now_ms() < ready_at:
        await leased.come_back(ready_at, ready_at=ready_at)
    elif await _more_are_coming(services, task):
        # Each message that joins brings the next step forward, so these gaps can grow. They stay short all the same,
        # since the last one to join may still be saving, and then looks like one that is yet to come.
        gap = min(max((now_ms() - task.opened_at) // 4, _SHORTEST_GAP), _LONGEST_GAP)
        await leased.come_back(min(now_ms() + gap, task.opened_at + _longest(task)))
    elif await services.get(Tasks).has_planned(task.id):
        # A worker died while it closed this gathering. Closing before all are back would split the batch.
        await leased.come_back(now_ms() + _SHORTEST_GAP)
    else:
        await _close_in_its_turn(services, leased, members)


def _longest(task: Task) -> int:
    return LONGEST_WAIT if task.origin.replaces else _LONGEST_GATHERING


async def _more_are_coming(services: Services, task: Task) -> bool:
    """A customer passes from a list to the inbox to a record. Each is asked in that order, so that none is missed."""
    origin, closes_at = task.origin, task.opened_at + _longest(task)
    if not origin.batched or now_ms() >= closes_at:
        return False

    async def any_instance() -> bool:
        instances = services.get(Instances)
        return await instances.any_about_to_send(
            origin.workspace, origin.flow, origin.employee, task.due_ats, closes_at
        )

    # Records are asked first as well, since they nearly always settle it.
    if await any_instance():
        return True
    if origin.replaces:
        return False
    flow = (await services.get(Catalog).of(origin.workspace)).flows.get(origin.flow)
    triggers = flow.trigger.on if flow and flow.trigger else []
    return (
        await services.get(Enrolments).is_under_way(origin.workspace, origin.flow)
        or await services.get(Inbox).has_unrouted(origin.workspace, triggers, origin.employee)
        or await any_instance()
    )


async def _close_in_its_turn(services: Services, leased: Leased, members: Members) -> None:
    size, turns = await services.get(TaskMembers).count(leased.task.id), services.get(Turns)
    if turns.would_wait(size):
        # Waiting here would take up a place that a withdrawal may need.
        await leased.come_back(now_ms() + random.randrange(SECOND // 2, 3 * SECOND))
        return
    async with turns.taken_for(size):
        await _close(services, leased, members)


async def _close(services: Services, leased: Leased, members: Members) -> None:
    was_open = bool(leased.task.opened_at)
    await leased.start_afresh()
    checkpoint("task.closing", "anyone")
    entries = await members.present()
    checked = await _check_patiently(services, entries, _CHECKS_OF_STRAGGLERS if was_open else 0)
    checked_at = monotonic_ms()
    going = [each for each in checked if isinstance(each, LedgerEntry)]
    if going and leased.task.origin.to_tell:
        await tell_holders(services, leased, going[0])
    waits = [0] if None in checked else []

    async def make(group: list[LedgerEntry]) -> None:
        if (wait := await _make_task(services, leased.task, group, checked_at)) is not None:
            waits.append(wait)

    await for_each(in_tasks(going, address), make, at_once=_TASKS_AT_ONCE)
    pairs = zip(entries, checked, strict=True)
    await members.settle([(entry, each) for entry, each in pairs if each and not isinstance(each, LedgerEntry)])
    await (leased.try_again(max(waits)) if waits else leased.finish())


async def _check_patiently(services: Services, entries: Sequence[LedgerEntry], more_checks: int) -> list[Checked]:
    checked = await check_all(services, entries)
    for _ in range(more_checks):
        waiting = [at for at, each in enumerate(checked) if each is None]
        if not waiting or len(waiting) == len(entries):
            break
        await sleep(_SHORTEST_GAP)
        for at, again in zip(waiting, await check_all(services, [entries[at] for at in waiting]), strict=True):
            checked[at] = again
    return checked


async def _make_task(services: Services, gathering: Task, entries: list[LedgerEntry], checked_at: int) -> int | None:
    """If any of them are back in the gathering: how long to wait before the next try."""
    store, tasks = services.get(TaskMembers), services.get(Tasks)
    planned = making.plan(secrets.token_hex(12), gathering.origin, message_of(services, entries[0]))
    leased = await tasks.add_leased(planned)
    checkpoint("task.planned", "anyone")

    async def check_again() -> None:
        if monotonic_ms() - checked_at > _CHECK_LASTS and await check_all(services, moved) != moved:
            raise RefusedAtTheGate

    async with leased.renewed():
        await store.move(entries, gathering.id, planned.id)
        checkpoint("task.filled", "anyone")
        moved, expected = (
            await store.of(planned.id),
            {e.key: e.model_copy(update={"task": planned.id}) for e in entries},
        )
        try:
            if {entry.key: entry for entry in moved} != expected:
                await making.give_back(services, leased, Members(services, planned.id))
                return 0
            await leased.change(state="called", called_at=now_ms())
        except LeaseLost:
            await tasks.report_no_call(planned)
            return 0
        return await making.make(services, leased, Members(services, planned.id), moved, check_again)
