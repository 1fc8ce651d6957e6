"""The mass-send tasks that a simulation's messages would make. Gathering takes no time here."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from genjin.actions.batches import address_of, in_tasks
from genjin.actions.catalog import traits
from genjin.actions.wecom import SEND_TEXT, SendText
from genjin.machine.outcomes import Accepted
from genjin.simulator.observer import Attempt, Record

_NO_LONGER_A_CONTACT = "friend.removed"


@dataclass(frozen=True, slots=True)
class Task:
    at: int
    employee: str | None
    recipients: list[str]
    batched: bool
    replaces: bool


def tasks(record: Record) -> list[Task]:
    """In the order in which they are made. A task that replaces another is listed too."""
    flows = {entry.id: entry.definition.flow.name for entry in record.entries}
    together: defaultdict[object, list[tuple[Attempt, SendText]]] = defaultdict(list)
    for attempt in record.attempts:
        is_task = isinstance(attempt.outcome, Accepted) and attempt.outcome.outstanding
        if is_task and traits(attempt.action).customer_message and (facts := attempt.effect.message):
            where = (flows[attempt.instance], attempt.at) if facts.batched else attempt.effect.key
            together[where].append((attempt, SEND_TEXT.read(attempt.arguments, {})))
    groups = (group for members in together.values() for group in in_tasks(members, lambda each: address_of(each[1])))
    return sorted((task for group in groups for task in _with_replacements(record, group)), key=lambda task: task.at)


def _with_replacements(record: Record, members: list[tuple[Attempt, SendText]]) -> Iterator[Task]:
    first, message = members[0]
    batched = bool(first.effect.message and first.effect.message.batched)
    left = [record.withdrawn[key] for attempt, _ in members if (key := attempt.effect.key) in record.withdrawn]

    def is_in(attempt: Attempt, at: int) -> bool:
        withdrawn_at = record.withdrawn.get(attempt.effect.key, (at + 1, None))[0]
        if at == first.at:
            return withdrawn_at > at or not batched
        return min(withdrawn_at, attempt.confirmed_at or at + 1) > at

    for at in sorted({first.at, *(at for at, why in left if why != _NO_LONGER_A_CONTACT)}):
        remaining = [each.recipient for attempt, each in members if is_in(attempt, at)]
        if remaining:
            yield Task(at, message.employee_id, remaining, batched, replaces=at > first.at)
