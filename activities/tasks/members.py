"""A task's members: recording what came of them, telling their instances, and answering those instances' questions."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from activities.gate import Gate
from adapters.checkpoints import checkpoint
from adapters.clock import now_ms
from adapters.lanes import Lane
from adapters.mongo import transitions
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Ledger, LedgerEntry, Membership
from adapters.mongo.messages import Messages
from adapters.mongo.notices import WorkNotices
from adapters.mongo.opt_outs import OptOuts
from adapters.mongo.record import RecordStatus
from adapters.mongo.task_members import RECALLED, TaskMembers
from adapters.services import Services
from genjin.actions.batches import Address, address_of
from genjin.actions.wecom import SendText
from genjin.jsondata import JsonObject
from genjin.machine.gate import OPT_OUT
from genjin.machine.messages import verdict
from genjin.machine.outcomes import Accepted, Failed, Outcome, Returned, Withdrawn
from genjin.machine.state import MessageFacts

_MOST_WOKEN_LIVE = 20


def describe(message: SendText, facts: MessageFacts | None) -> tuple[Membership, JsonObject]:
    """What a member's entry keeps of its message. An effect of format 1 has no facts."""
    arguments = message.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    member = Membership(
        **address_of(message)._asdict(),
        wording=facts.wording if facts else "",
        step_waits=not facts or not facts.batched or facts.step_waits,
    )
    return member, arguments


def message_of(services: Services, entry: LedgerEntry) -> SendText:
    return SendText.model_validate(services.get(Ledger).arguments(entry))


def address(entry: LedgerEntry) -> Address:
    assert entry.member
    return Address(entry.member.content, entry.member.recipient, entry.member.is_group)


def recipient(entry: LedgerEntry) -> str:
    return address(entry).recipient


def asked_to_leave(entry: LedgerEntry) -> str | None:
    return None if entry.leaving == RECALLED and entry.state != "queued" else entry.leaving


def why_leaving(entry: LedgerEntry, record: RecordStatus | None) -> str | None:
    """The reason for which the message must no longer go out, if there is one."""
    if reason := asked_to_leave(entry):
        return reason
    if record is None or record.status not in ("running", "completed"):
        return record.status if record else "cancelled"
    return "timeout" if entry.deadline and entry.deadline <= now_ms() else None


def taken_out(entry: LedgerEntry, reason: str) -> Outcome:
    return Returned() if entry.state == "queued" else Withdrawn(reason)


def outcomes(ledger: Ledger, entry: LedgerEntry | None, *, knows_accepted: bool) -> list[Outcome]:
    """What has come of a member that its instance does not know yet, in order."""
    if entry is None or entry.state in ("claimed", "queued"):
        return []
    first = [] if knows_accepted else [ledger.open(entry.outcome) if entry.outcome else Returned()]
    return [*first, ledger.open(entry.final)] if entry.final else first


@dataclass(frozen=True, slots=True)
class Members:
    """Those of one task or gathering."""

    services: Services
    task: str
    wakes: bool = True
    """False while the only member's own activity does the work, and will hand the outcome to its workflow."""

    @property
    def _store(self) -> TaskMembers:
        return self.services.get(TaskMembers)

    async def present(self, *, only_leaving: bool = False) -> list[LedgerEntry]:
        """Those for whom nothing is settled. If a crash kept any of the others from being told, they are told now."""
        entries = await self._store.of(self.task, only_leaving=only_leaving)
        ledger = self.services.get(Ledger)
        await self._tell([(e, ledger.open(e.final or e.outcome)) for e in entries if e.withdraw_at is None])
        return [entry for entry in entries if entry.withdraw_at is not None]

    async def with_opt_outs(self, entries: Sequence[LedgerEntry]) -> list[LedgerEntry]:
        """The entries, after those whose customer has opted out have been asked to leave."""
        opted_out = await self.services.get(OptOuts).among(entries[0].workspace, map(recipient, entries))
        concerned = (entry for entry in entries if recipient(entry) in opted_out and not asked_to_leave(entry))
        leaving = {entry.key for entry in concerned if not message_of(self.services, entry).transactional}
        await asyncio.gather(*(self._store.ask_to_leave(key, OPT_OUT) for key in leaving))
        return [e.model_copy(update={"leaving": OPT_OUT}) if e.key in leaving else e for e in entries]

    async def records(self, entries: Sequence[LedgerEntry]) -> list[RecordStatus | None]:
        return await asyncio.gather(*(self.services.get(Instances).status(entry.ref) for entry in entries))

    async def accept(self, entries: Sequence[LedgerEntry], msgid: str, at: int) -> None:
        """An instance with nothing to do until the task is sent is not woken for this."""
        accepted = Accepted({"via": "task", "messageId": msgid}, receipt={}, outstanding=True, reported=True, at=at)
        await self._store.accept(entries, self.task, accepted)
        checkpoint("task.accepted", "anyone")
        if self.wakes:
            await self.services.get(Messages).settle([entry.key for entry in entries], verdict(accepted, at))
            # One that was accepted earlier, for a task that this one replaces, has been told.
            new = [e for e in entries if e.state == "queued" or e.deadline == at + e.timeout]
            await self._wake([e for e in new if e.leaving or (e.member and e.member.step_waits)], "its task was made")

    async def settle(self, settled: Sequence[tuple[LedgerEntry, Outcome]]) -> None:
        for outcome, entries in _by_outcome(settled):
            await self._store.settle(entries, self.task, outcome)
        if settled:
            checkpoint("task.settled", "anyone")
        await self._tell(settled)

    async def _tell(self, settled: Sequence[tuple[LedgerEntry, Outcome]]) -> None:
        gate, messages = self.services.get(Gate), self.services.get(Messages)
        for outcome, entries in _by_outcome(settled):
            is_unknown = isinstance(outcome, Failed) and outcome.kind == "unknown"
            # Only the step knows whether a message that was never accepted will be tried again.
            unmade = [] if is_unknown else [entry for entry in entries if entry.deadline is None]
            await asyncio.gather(*(gate.give_back(each.workspace, recipient(each), each.key) for each in unmade))
            if final := [entry.key for entry in entries if is_unknown or entry.deadline]:
                await messages.settle(final, verdict(outcome, now_ms()))
        if entries := [entry for entry, _ in settled]:
            await self._wake(entries, "its message has an outcome")
            await self._store.let_go(entries, self.task)

    async def _wake(self, entries: Sequence[LedgerEntry], why: str) -> None:
        if entries and self.wakes:
            lane: Lane = "live" if len(entries) <= _MOST_WOKEN_LIVE else "bulk"
            wake = transitions.request_wake(why, now_ms(), lane=lane)
            await self.services.get(Instances).apply_to_each([entry.ref for entry in entries], wake)
            self.services.get(WorkNotices).announce(f"wakes.{lane}")


def _by_outcome(settled: Sequence[tuple[LedgerEntry, Outcome]]) -> list[tuple[Outcome, list[LedgerEntry]]]:
    """Most members of a task fare alike, and each such group costs one write."""
    alike: defaultdict[str, list[tuple[LedgerEntry, Outcome]]] = defaultdict(list)
    for entry, outcome in settled:
        alike[repr(outcome)].append((entry, outcome))
    return [(group[0][1], [entry for entry, _ in group]) for group in alike.values()]
