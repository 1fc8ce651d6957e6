"""Repairs what no workflow will: terminate runs no workflow code, Temporal can lose data, a worker can die mid-send."""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Literal

import structlog
from temporalio.client import WorkflowExecutionDescription, WorkflowExecutionStatus

from activities.effects import Effects
from activities.follow_up import FollowUp
from adapters.background import for_each, report
from adapters.clock import now_ms
from adapters.mongo import transitions
from adapters.mongo.catalog import Catalog
from adapters.mongo.chores import Chores
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Ledger, LedgerEntry
from adapters.mongo.messages import Messages
from adapters.mongo.notices import WorkNotices
from adapters.mongo.record import Problem, Record, Stage
from adapters.mongo.tasks import Tasks
from adapters.services import Service, Services
from adapters.temporal import Temporal
from engine.runtime.starter import ENTRY_MEMO
from genjin.durations import HOUR, MINUTE, SECOND
from genjin.machine.outcomes import Unsettled
from genjin.times import format_time

log = structlog.get_logger()


PAGE = 200

_EVERY = 5 * SECOND
_AT_ONCE = 10
_ABANDONED_FOR = 20 * SECOND
# Temporal's search lags behind its state.
_SEARCH_LAG = MINUTE
_GOING_ON = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
# The identity with which Temporal itself terminates a run: for one of its limits, or in order to delete it.
_THE_SERVER = "history-service"


class Reconciler(Service):
    def __init__(self, services: Services) -> None:
        self._instances = services.get(Instances)
        self._ledger = services.get(Ledger)
        self._catalog = services.get(Catalog)
        self._temporal = services.get(Temporal)
        self._chores = services.get(Chores)
        self._effects = services.get(Effects)
        self._follow_up = services.get(FollowUp)
        self._messages = services.get(Messages)
        self._tasks = services.get(Tasks)
        self._notices = services.get(WorkNotices)

    async def repair_instances(self) -> None:
        """One pass, by whichever worker comes first. Every repair is safe to repeat."""
        if (notes := await self._chores.take("reconcile instances", _EVERY)) is None:
            return
        began = now_ms()
        await self._release_paused()
        await _repair_each(await self._instances.overdue(began, PAGE), self._verify)
        await self._verify_terminated(notes.get("terminatedSince", 0))
        # A deleted workflow leaves nothing to search for, so open records are compared with Temporal page by page.
        page = await self._instances.open_after(notes.get("scannedTo", ""), PAGE)
        settled = [record for record in page if not record.queue and record.created_at < began - 2 * _EVERY]
        # Counting costs far less than listing, and nearly always shows that none is missing.
        if (query := _running_among(settled)) is None or await self._temporal.count(query) != len(settled):
            await _repair_each(await self.not_listed_as_running(settled), self._verify)
        scanned_to = page[-1].id if len(page) == PAGE else ""
        await self._chores.note("reconcile instances", terminatedSince=began, scannedTo=scanned_to)

    async def repair_effects(self) -> None:
        if await self._chores.take("reconcile effects", _EVERY) is not None:
            await _repair_each(await self._ledger.abandoned(now_ms() - _ABANDONED_FOR, PAGE), self._settle)
            await _repair_each(await self._ledger.due_for_withdrawal(PAGE), self._withdraw)

    async def not_listed_as_running(self, records: Sequence[Record]) -> list[Record]:
        """The records that Temporal's search does not list as running. The search may lag, so ask about each."""
        query = _running_among(records)
        running = {run.id async for run in self._temporal.runs(query)} if query else set()
        return [record for record in records if record.id not in running]

    async def _release_paused(self) -> None:
        """Wake the instances that still wait for a resumed flow. `resume` misses one that is saving just then."""
        for workspace, flow in await self._instances.paused_flows():
            if not (await self._catalog.of(workspace)).is_paused(flow):
                await self._instances.wake_paused(workspace, flow)
                self._notices.announce("wakes.bulk")

    async def _verify_terminated(self, since: int) -> None:
        after = format_time(max(0, since - _SEARCH_LAG))
        query = f"ExecutionStatus IN ('Terminated', 'TimedOut') AND CloseTime > '{after}'"
        ids = list({run.id async for run in self._temporal.runs(query)})
        for start in range(0, len(ids), PAGE):
            await _repair_each(await self._instances.open_with_ids(ids[start : start + PAGE]), self._verify)

    async def _verify(self, record: Record) -> None:
        run = await self._temporal.describe(record.id)
        is_ours = run is not None and await run.memo_value(ENTRY_MEMO, None) == record.launch_name
        if run and is_ours and run.status in _GOING_ON:
            if record.stage is Stage.ENDING:
                await self._temporal.wake(record.id, record.status)
            await self._instances.apply(record.ref, transitions.check_again(record, now_ms()))
        elif record.queue and not is_ours:
            pass  # Its workflow is still to be started.
        elif run and not is_ours:
            # A reset of an earlier entry's run took this entry's place. Nobody meant to cancel this one.
            await self._instances.apply(record.ref, transitions.relaunch(record, now_ms()))
        elif record.stage is Stage.ENDING:
            await self._close(record)
        elif run is None:
            await self._report_stuck(record, "lost", "Temporal has no workflow for it")
        elif run.status == WorkflowExecutionStatus.TERMINATED:
            await self._after_termination(record, run)
        else:
            # A workflow closes its record before it ends. If it did so since this one was read, nothing is marked.
            await self._report_stuck(record, "behind", "its workflow has ended, and this record does not say how")

    async def _after_termination(self, record: Record, run: WorkflowExecutionDescription) -> None:
        by, reason = await self._temporal.termination(run)
        if by != _THE_SERVER:
            cancel = transitions.stop("cancelled", "terminated in Temporal", now_ms(), launch=record.launch)
            await self._instances.apply(record.ref, cancel)
            await self._close(record)
        elif reason.startswith("Delete"):
            await self._report_stuck(record, "lost", "Temporal has no workflow for it")
        elif record.relaunched_at_revision == record.revision:
            await self._report_stuck(record, "lost", f"Temporal ends every workflow of it: {reason[:200]}")
        else:
            log.warning("instance.relaunched", instance=record.id, cause=reason[:200])
            await self._instances.apply(record.ref, transitions.relaunch(record, now_ms()))

    async def _close(self, record: Record) -> None:
        if await self._instances.apply(record.ref, transitions.close(record)):
            await self._messages.abandon(record.ref, "cancelled" if record.status == "running" else record.status)
            await self._ledger.withdraw_all(record.ref)

    async def _report_stuck(self, record: Record, kind: Literal["lost", "behind"], detail: str) -> None:
        problem = Problem(kind=kind, since=now_ms(), detail=detail)
        if await self._instances.apply(record.ref, transitions.get_stuck(problem, as_seen=record)):
            log.error("instance.stuck", instance=record.id, cause=detail, fix="run `genjin recover`")
            # With no workflow, nothing would withdraw its tasks if a void came.
            await self._ledger.withdraw_all(record.ref)
        else:
            await self._instances.apply(record.ref, transitions.check_much_later(now_ms()))

    async def _settle(self, entry: LedgerEntry) -> None:
        record = await self._instances.get(entry.ref)
        if entry.repeatable or record is None or record.trigger_json is None:
            await self._ledger.record_for_owner(entry, None)
        else:
            await self._effects.settle_abandoned(entry, self._effects.call(entry.key, record))
            await self._effects.withdraw_if_closed(entry.key)

    async def _withdraw(self, entry: LedgerEntry) -> None:
        record = await self._instances.get(entry.ref)
        if record is None or record.trigger_json is None:
            await self._ledger.conclude(entry.key, Unsettled())
        elif entry.task:
            # The task's next step sees for itself what has become of the instance.
            await self._tasks.stir(entry.task)
            await self._ledger.withdraw_at(entry.key, now_ms() + HOUR)
        else:
            await self._follow_up.withdraw(self._effects.call(entry.key, record))


def _running_among(records: Sequence[Record]) -> str | None:
    """A search for those whose ids can be quoted in one."""
    quotable = ", ".join(f"'{record.id}'" for record in records if not re.search(r"""['"\\]""", record.id))
    return f"ExecutionStatus = 'Running' AND WorkflowId IN ({quotable})" if quotable else None


async def _repair_each[ItemT](items: Iterable[ItemT], repair: Callable[[ItemT], Awaitable[object]]) -> None:
    """An item that cannot be repaired must not keep the others waiting."""

    async def try_to_repair(item: ItemT) -> None:
        try:
            await repair(item)
        except Exception as error:
            report("repair.failed", error)

    await for_each(items, try_to_repair, at_once=_AT_ONCE)
