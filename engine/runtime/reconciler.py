"""Repairs what no workflow will: terminate runs no workflow code, a wake-up can be lost, a worker can die mid-send."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable

from temporalio.client import WorkflowExecutionDescription, WorkflowExecutionStatus, WorkflowHistoryEventFilterType
from temporalio.service import RPCError

from activities.effects import Effects
from activities.follow_up import FollowUp
from adapters.background import report
from adapters.clock import now_ms
from adapters.mongo.catalog import Catalog
from adapters.mongo.connection import Document, aggregate
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Ledger, entries_of
from adapters.mongo.turns import Turns
from adapters.services import Service, Services
from adapters.temporal import RPC_TIMEOUT, Temporal, unavailable
from engine.runtime.starter import launch_name
from genjin.durations import HOUR, MINUTE, SECOND
from genjin.identity import ref_of
from genjin.machine import payloads
from genjin.machine.outcomes import Unsettled
from genjin.times import format_time

EVERY = 5 * SECOND
_PAGE = 200
_AT_ONCE = 10
_ASK_AGAIN = 30 * SECOND
_ROUTINE_CHECK = 24 * HOUR
_ABANDONED_FOR = 20 * SECOND
# Temporal's search lags behind its state.
_SEARCH_LAG = MINUTE
OUR_WORKFLOWS = f"WorkflowType IN ('{payloads.FLOW_WORKFLOW}', '{payloads.JOB_WORKFLOW}')"
_STARTED: Document = {"open": True, "queue": {"$exists": False}}
_GOING_ON = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
_HISTORY_LIMIT = re.compile("Workflow history (size|count) exceeds limit")
_BRIEF = {"trace": False, "state": False, "private": False}


class Reconciler(Service):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._instances = services.get(Instances)
        self._ledger = services.get(Ledger)
        self._temporal = services.get(Temporal)
        self._turns = services.get(Turns)
        self._effects = services.get(Effects)

    async def repair_instances(self) -> None:
        """One pass, by whichever worker's turn it is. Every repair is safe to repeat."""
        if (notes := await self._turns.take("reconcile instances", EVERY)) is None:
            return
        began = now_ms()
        await release_paused(self._services)
        overdue = _STARTED | {"checkAt": {"$lte": began}}
        await _each(await self._rows(overdue, "checkAt"), self._verify)
        try:
            await self._verify_terminated(notes.get("terminatedSince", 0))
            scanned = await self._scan(notes.get("scannedTo", ""))
        except RPCError as error:
            raise unavailable(error) from None
        await self._turns.note("reconcile instances", terminatedSince=began, scannedTo=scanned)

    async def repair_effects(self) -> None:
        if await self._turns.take("reconcile effects", EVERY) is None:
            return
        ledger, now = self._ledger.collection, now_ms()
        await _each(await ledger.find({"leaseUntil": {"$lte": now - _ABANDONED_FOR}}).to_list(_PAGE), self._settle)
        await _each(await ledger.find({"withdrawAt": {"$lte": now}}).to_list(_PAGE), self._withdraw)

    async def _rows(self, query: Document, order: str) -> list[Document]:
        return await self._instances.collection.find(query, _BRIEF, sort=[(order, 1)], limit=_PAGE).to_list(None)

    async def _verify_terminated(self, since: int) -> None:
        after = format_time(max(0, since - _SEARCH_LAG))
        query = f"{OUR_WORKFLOWS} AND ExecutionStatus IN ('Terminated', 'TimedOut') AND CloseTime > '{after}'"
        ids = list({run.id async for run in (await self._temporal.client()).list_workflows(query)})
        for start in range(0, len(ids), _PAGE):
            await _each(await self._rows({"open": True, "id": {"$in": ids[start : start + _PAGE]}}, "id"), self._verify)

    async def _scan(self, after: str) -> str:
        """A deleted workflow leaves nothing to search for, so open rows are compared with Temporal a page at a time."""
        page = await self._rows({"open": True, "id": {"$gt": after}}, "id")
        rows = [row for row in page if "queue" not in row and row["createdAt"] < now_ms() - 2 * EVERY]
        quotable = ", ".join(f"'{row['id']}'" for row in rows if not re.search(r"""['"\\]""", row["id"]))
        running = set()
        if quotable:
            query = f"ExecutionStatus = 'Running' AND WorkflowId IN ({quotable})"
            running = {run.id async for run in (await self._temporal.client()).list_workflows(query)}
        await _each([row for row in rows if row["id"] not in running], self._verify)
        return str(page[-1]["id"]) if len(page) == _PAGE else ""

    async def _verify(self, row: Document) -> None:
        run = await self._temporal.describe(row["id"])
        ours = run is not None and await run.memo_value("entry", None) == launch_name(row)
        if run and ours and run.status in _GOING_ON:
            return await self._nudge(row)
        if "queue" in row and not ours:
            return None
        if run and (not ours or await self._outgrown(run)):
            # A reset of an earlier entry's run took this entry's place, or Temporal itself ended the run.
            # Nobody meant to cancel it, so it goes on from its saved state.
            await self._instances.relaunch(row, {})
            return None
        # A workflow that ends by itself has closed its row first, and then these do nothing.
        reason = "its history was deleted in Temporal" if run is None else "terminated in Temporal"
        await self._instances.stop(row["_id"], "cancelled", reason, launch=row["launch"])
        if await self._instances.close_row(row):
            await self._ledger.withdraw_at(entries_of(row["_id"]), now_ms())
        return None

    async def _outgrown(self, run: WorkflowExecutionDescription) -> bool:
        """A run cannot continue as new while MongoDB is away or a call hangs, so its history may reach the limit."""
        if run.status != WorkflowExecutionStatus.TERMINATED:
            return False
        handle = (await self._temporal.client()).get_workflow_handle(run.id, run_id=run.run_id)
        last = handle.fetch_history_events(
            event_filter_type=WorkflowHistoryEventFilterType.CLOSE_EVENT, rpc_timeout=RPC_TIMEOUT
        )
        reasons = [event.workflow_execution_terminated_event_attributes.reason async for event in last]
        return any(map(_HISTORY_LIMIT.match, reasons))

    async def _nudge(self, row: Document) -> None:
        now = now_ms()
        if row["status"] != "running":
            await self._temporal.wake(row["id"], row["status"])
        resting = row["status"] == "running" and row.get("resting")
        expected = max(now, (row.get("nextTimerAt") or now) if resting else now)
        unchanged = {"_id": row["_id"], "revision": row["revision"], "status": row["status"]}
        check_at = min(expected + _ASK_AGAIN, now + _ROUTINE_CHECK)
        await self._instances.collection.update_one(unchanged, {"$set": {"checkAt": check_at}})

    async def _settle(self, entry: Document) -> None:
        row = await self._instances.get(ref_of(entry["_id"]))
        if entry["repeatable"] or row is None or "trigger" not in row:
            await self._ledger.record(entry["_id"], entry["owner"], None, timeout=0)
        else:
            await self._effects.settle_abandoned(entry, self._effects.call(entry["_id"], row))
            await self._effects.withdraw_if_ended(entry["_id"])

    async def _withdraw(self, entry: Document) -> None:
        row = await self._instances.get(ref_of(entry["_id"]))
        if row is None or "trigger" not in row:
            await self._ledger.conclude(entry["_id"], Unsettled())
        else:
            await self._services.get(FollowUp).withdraw(self._effects.call(entry["_id"], row))


async def release_paused(services: Services) -> None:
    """Wake a page of the instances that a pause holds no longer."""
    rows, temporal = services.get(Instances).collection, services.get(Temporal)
    held: list[Document] = [
        {"$match": {"paused": True}},
        {"$group": {"_id": {"workspace": "$workspace", "flow": "$flow"}}},
    ]
    async for group in aggregate(rows, held):
        place = group["_id"]
        if not (await services.get(Catalog).of(place["workspace"])).is_paused(place["flow"]):
            page = await rows.find(place | {"paused": True}, {"id": True}).to_list(_PAGE)
            await _each(page, lambda row: temporal.wake(row["id"], "resumed"))


async def _each(documents: Iterable[Document], repair: Callable[[Document], Awaitable[object]]) -> None:
    """One that cannot be repaired must not keep the others waiting."""
    pending = iter(documents)

    async def work() -> None:
        for document in pending:
            try:
                await repair(document)
            except Exception as error:
                report("repair.failed", error)

    await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
