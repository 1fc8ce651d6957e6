"""Starts a workflow for each record that is waiting for one, on this process's own worker when it has room."""

from datetime import timedelta
from typing import Any

from opentelemetry.trace import SpanKind
from temporalio.client import WorkflowExecutionStatus
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from adapters import tracing
from adapters.background import Tasks, report
from adapters.checkpoints import checkpoint
from adapters.clock import monotonic_ms, now_ms
from adapters.lanes import Lane
from adapters.mongo import transitions
from adapters.mongo.catalog import Catalog
from adapters.mongo.instances import Instances
from adapters.mongo.notices import WorkNotices
from adapters.mongo.record import Record
from adapters.services import Service, Services
from adapters.temporal import RPC_TIMEOUT, Temporal, unavailable
from engine.runtime.first_copy import FirstCopies
from engine.runtime.lanes import Lanes
from genjin.durations import SECOND
from genjin.language.definition import Definition
from genjin.machine import payloads
from workflows import display

ENTRY_MEMO = "entry"

# A worker that dies mid-task costs its instances this long.
_TASK_TIMEOUT = timedelta(seconds=8)
_OLD_RUN_CLOSES_IN = 100
_PAUSE_AFTER_FAILURE = 500


class Starter(Service):
    def __init__(self, services: Services) -> None:
        self._instances = services.get(Instances)
        self._catalog = services.get(Catalog)
        self._temporal = services.get(Temporal)
        self._lanes = services.get(Lanes)
        self._first_copies = services.get(FirstCopies)
        self._notices = services.get(WorkNotices)
        self._tasks = Tasks()

    async def start_waiting(self, lane: Lane) -> None:
        """One round of the loop that starts whatever is queued: jobs, retries, and what a router had no room for."""
        records = await self._instances.take_unstarted(lane, await self._lanes.wait_for_places(lane))
        for record in records:
            self._spawn(lane, record, None)
        if not records:
            await self._notices.wait(f"starts.{lane}")

    async def offer(self, record: Record, definition: Definition) -> None:
        """Start a record that the caller has leased, or leave it in its lane's queue. This never waits for room."""
        if record.due and record.due <= now_ms():
            return  # The lease has run out, so it is in the queue again.
        if self._lanes.has_spare_place(record.lane):
            self._spawn(record.lane, record, definition)
        else:
            await self._instances.apply_batched(record.ref, transitions.postpone_start(now_ms()))
            self._notices.announce(f"starts.{record.lane}")

    async def finish(self) -> None:
        await self._tasks.finish(5 * SECOND)

    def _spawn(self, lane: Lane, record: Record, definition: Definition | None) -> None:
        self._lanes.enter(lane, record.ref)
        self._instances.remember_start(record)
        self._tasks.spawn(self._start(record, definition))

    async def _start(self, record: Record, definition: Definition | None) -> None:
        """If it fails, the record's lease runs out and it is tried again."""
        began = monotonic_ms()
        try:
            with tracing.span(f"start {record.flow}", SpanKind.PRODUCER, record.traceparent, instance=record.id):
                if record.launch > 1:
                    await self._delete_retried_run(record)
                await self._start_workflow(record, definition or await self._catalog.pinned(record))
        except WorkflowAlreadyStartedError:
            self._lanes.leave(record.ref)
            await self._find_out_whose_run_it_is(record)
        except Exception as error:
            report("start.failed", unavailable(error) if isinstance(error, RPCError) else error, instance=record.id)
            self._lanes.temporal_answered(in_time=not isinstance(error, RPCError))
            # It keeps its place for a moment, so that a server which is down is not hammered.
            self._lanes.leave_within(record.ref, _PAUSE_AFTER_FAILURE)
        else:
            self._lanes.temporal_answered(in_time=True)
            self._lanes.expect_activity(record.ref, temporal_took=monotonic_ms() - began)
            checkpoint("started", record.customer)

    async def _start_workflow(self, record: Record, definition: Definition) -> None:
        launch = payloads.Launch(
            workspace=record.workspace,
            ref=record.ref,
            key=dict(record.key),
            zone=record.zone,
            trigger=record.trigger,
            definition=definition.as_json,
            pin=definition.pin,
            upgrades=record.upgrades,
            saved=payloads.Saved(revision=record.revision, state=record.state_json) if record.state_json else None,
            copy=await self._first_copies.of(record, definition),
        )
        attributes: dict[SearchAttributeKey[Any], Any] = {
            display.WORKSPACE: display.searchable(record.workspace),
            display.FLOW: record.flow,
            display.VERSION: record.version,
            display.CUSTOMER: record.customer and display.searchable(record.customer),
        }
        if not definition.job:
            # Changing these costs Temporal as much as a start does, and many a flow first waits at its first step.
            step = display.searchable(record.step or definition.flow.steps[0].id)
            attributes |= {display.OUTCOME: "running", display.STEP: step, display.STEPS: [step]}
        await (await self._temporal.client()).start_workflow(
            payloads.JOB_WORKFLOW if definition.job else payloads.FLOW_WORKFLOW,
            launch,
            id=record.id,
            task_queue=self._temporal.task_queue(record.lane),
            task_timeout=_TASK_TIMEOUT,
            memo={ENTRY_MEMO: record.launch_name},
            search_attributes=TypedSearchAttributes(
                [SearchAttributePair(*pair) for pair in attributes.items() if pair[1]]
            ),
            static_summary=display.summary(definition, record.trigger),
            request_eager_start=True,
            rpc_timeout=RPC_TIMEOUT,
        )

    async def _delete_retried_run(self, record: Record) -> None:
        """Temporal cannot change a closed run, and would go on counting a retried instance as failed."""
        run = await self._temporal.describe(record.id)
        if run and run.close_time and run.typed_search_attributes.get(display.OUTCOME) in ("failed", "expired"):
            ref, _, launch = (await run.memo_value(ENTRY_MEMO, "")).partition("/")
            if ref == record.ref and int(launch) < record.launch:
                await self._temporal.delete(run)

    async def _find_out_whose_run_it_is(self, record: Record) -> None:
        """Either an earlier try of this start worked, or the instance's previous run has not closed yet."""
        try:
            run = await self._temporal.describe(record.id)
            is_running = run is not None and run.status == WorkflowExecutionStatus.RUNNING
            if run and is_running and await run.memo_value(ENTRY_MEMO, None) == record.launch_name:
                await self._instances.apply(record.ref, transitions.confirm_start(record, now_ms()))
            else:
                delay = _OLD_RUN_CLOSES_IN * 2 ** min(record.tries, 6)
                await self._instances.apply(record.ref, transitions.postpone_start(now_ms() + delay))
                self._notices.announce_here(f"starts.{record.queue}", delay + 1)
        except Exception as error:
            report("start.failed", error, instance=record.id)
