"""Reads a task, and settles the members that the employee has sent it to."""

from collections.abc import Sequence
from dataclasses import dataclass

from activities.tasks.members import Members, recipient
from adapters.clock import now_ms
from adapters.mongo.ledger import LedgerEntry
from adapters.wecom import mass_send
from adapters.wecom.api import Api
from adapters.wecom.mass_send import Holder
from genjin.machine.outcomes import Confirmed, Failed, Outcome

NO_RESULT = Failed("unknown", "no_result", "the employee sent the task, but WeCom gave no result for this recipient")


@dataclass(frozen=True, slots=True)
class Remaining:
    unsent: list[LedgerEntry]
    under_way: list[LedgerEntry]
    """The task was sent to them, and WeCom has no result so far."""


async def settle_sent(
    api: Api, msgid: str, holders: Sequence[Holder], members: Members, entries: Sequence[LedgerEntry]
) -> Remaining:
    """It asks WeCom nothing if no holder has sent the task."""
    outcomes: dict[str, Outcome | None] = {}
    for holder in (holder for holder in holders if holder.has_sent):
        for result in await mass_send.results(api, msgid, holder.employee):
            if result.sent_at is not None:
                outcomes[result.recipient] = Confirmed({"employeeId": holder.employee, "sentAt": result.sent_at})
            elif outcomes.get(result.recipient) is None:
                outcomes[result.recipient] = Failed("permanent", *result.error) if result.error else None
    all_have_sent = bool(holders) and all(holder.has_sent for holder in holders)
    settled: list[tuple[LedgerEntry, Outcome]] = []
    rest = Remaining([], [])
    for entry in entries:
        if outcome := outcomes.get(recipient(entry)):
            settled.append((entry, outcome))
        elif not all_have_sent and recipient(entry) not in outcomes:
            rest.unsent.append(entry)
        elif (entry.deadline or 0) <= now_ms():
            settled.append((entry, NO_RESULT))
        else:
            rest.under_way.append(entry)
    await members.settle(settled)
    return rest
