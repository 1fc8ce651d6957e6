"""Starts a workflow for each row that is waiting for one, on this process's own worker when it has room."""

import asyncio
from datetime import timedelta

from opentelemetry.trace import SpanKind
from pymongo.errors import PyMongoError
from temporalio.client import WorkflowExecutionStatus
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from adapters import tracing
from adapters.background import Tasks, report
from adapters.clock import now_ms
from adapters.lanes import Lane, Lanes
from adapters.mongo.bell import Bell
from adapters.mongo.catalog import Catalog
from adapters.mongo.connection import Document
from adapters.mongo.instances import Instances, trigger_of
from adapters.services import Service, Services
from adapters.temporal import RPC_TIMEOUT, Temporal, unavailable
from engine.runtime.welcomes import send_ahead, welcome_due
from genjin.crm.jobs import job_definition
from genjin.durations import SECOND
from genjin.jsondata import digest
from genjin.language.definition import Definition
from genjin.machine import payloads
from genjin.machine.state import Effect

# A worker that dies mid-task costs this long, and a welcome code lives 20 seconds.
_TASK_TIMEOUT = timedelta(seconds=8)
_OLD_RUN_CLOSING_MS = 100
_FIRST_SAVE_EXPECTED = 30 * SECOND
_TURNS_FOR_A_START = 3
_WELCOMES_AT_ONCE = 256
_WELCOME_EXPECTED_S = 1.0

_KEYWORDS = {name: SearchAttributeKey.for_keyword(name) for name in payloads.SEARCH_KEYWORDS}
_VERSION = SearchAttributeKey.for_int(payloads.SEARCH_VERSION)


def launch_name(row: Document) -> str:
    """In the workflow's memo: which entry a run belongs to, and which time that entry was started."""
    return f"{row['_id']}/{row['launch']}"


async def definition_of(services: Services, row: Document) -> Definition:
    return job_definition(trigger_of(row)) if row["kind"] == "job" else await services.get(Catalog).pinned(row)


class Starter(Service):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._instances = services.get(Instances)
        self._temporal = services.get(Temporal)
        self._lanes = services.get(Lanes)
        self._bell = services.get(Bell)
        self._tasks = Tasks()
        self._in_hand: set[str] = set()
        self._welcoming = asyncio.Semaphore(_WELCOMES_AT_ONCE)

    async def start_waiting(self, lane: Lane) -> None:
        """One round of the loop that starts jobs, retries, and whatever a router that died left behind."""
        rows = await self._instances.take_unstarted(lane, self._lanes.width(lane))
        # A lease can run out while its row waits here for room. A second start could come after the first has ended.
        for row in [row for row in rows if row["_id"] not in self._in_hand and not self._lanes.row(row["_id"])]:
            await self.start(row)
        if not rows:
            await self._bell.wait(f"starts.{lane}")

    async def start(self, row: Document, definition: Definition | None = None) -> None:
        """Returns once there is room. If the start then fails, the row's lease runs out and it is tried again."""
        self._in_hand.add(ref := row["_id"])
        try:
            starting = await self._begin(row, definition)
        except BaseException:
            self._in_hand.discard(ref)
            raise
        starting.add_done_callback(lambda _: self._in_hand.discard(ref))

    async def _begin(self, row: Document, definition: Definition | None) -> asyncio.Task[None]:
        if definition and self._lanes.is_busy() and (welcome := welcome_due(row, definition)):
            await self._welcoming.acquire()
            return self._tasks.spawn(self._welcome_first(row, definition, welcome))
        if row["queue"] == "live":
            self._tasks.spawn(self._welcome_if_late(row, definition))
        await self._lanes.enter(row)
        return self._tasks.spawn(self._start(row, definition))

    async def finish(self) -> None:
        await self._tasks.finish(RPC_TIMEOUT.total_seconds())

    async def _welcome_first(self, row: Document, definition: Definition, welcome: Effect) -> None:
        try:
            with self._lanes.welcoming():
                sent = await send_ahead(self._services, row, definition, welcome)
            if sent and self._lanes.is_flooded():
                # Its workflow is in no hurry now, and makes way for other customers' welcomes.
                await self._instances.start_in_bulk(row)
                self._bell.ring_here("starts.bulk", 0)
                return
            await self._lanes.enter(row)
        except PyMongoError as error:
            report("start.failed", error, instance=row["id"])
            return
        finally:
            self._welcoming.release()
        await self._start(row, definition)

    async def _welcome_if_late(self, row: Document, definition: Definition | None) -> None:
        """Temporal may be down, or may take the start and then be slow to hand out its first task."""
        try:
            definition = definition or await definition_of(self._services, row)
            if welcome := welcome_due(row, definition):
                await asyncio.sleep(_WELCOME_EXPECTED_S)
                if (standing := await self._instances.standing(row["_id"])) and not standing["revision"]:
                    await send_ahead(self._services, row, definition, welcome)
        except Exception as error:
            report("welcome.failed", error, instance=row["id"])

    async def _start(self, row: Document, definition: Definition | None) -> None:
        try:
            with tracing.span(f"start {row['flow']}", SpanKind.PRODUCER, row.get("traceparent"), instance=row["id"]):
                async with self._lanes.starting(row["queue"]):
                    if row["queue"] != "live":
                        await self._lanes.give_way(_TURNS_FOR_A_START)
                    if definition is None and await self._ended_meanwhile(row):
                        self._lanes.leave(row["_id"])
                        return
                    started = await self._start_workflow(row, definition or await definition_of(self._services, row))
                if not started:
                    await self._already_running(row)
        except Exception as error:
            report("start.failed", unavailable(error) if isinstance(error, RPCError) else error, instance=row["id"])
            self._lanes.temporal_answered(in_time=not isinstance(error, RPCError))
            # Keeps its place in the lane meanwhile, so that an outage is not hammered.
            self._lanes.leave_within(row["_id"], 0.5)

    async def _ended_meanwhile(self, row: Document) -> bool:
        """A row that was leased before may have a slow run already, which can end while this start waits."""
        if row["kind"] == "job" and not row.get("tries"):
            return False
        standing = await self._instances.standing(row["_id"])
        return standing is not None and not standing.get("open")

    async def _start_workflow(self, row: Document, definition: Definition) -> bool:
        flow = definition.flow
        launch = payloads.Launch(
            workspace=row["workspace"],
            ref=row["_id"],
            key=dict(row.get("key", ())),
            zone=row["zone"],
            trigger=trigger_of(row),
            definition=definition.as_json,
            pin=digest(definition.as_json),
            saved=payloads.Saved(revision=row["revision"], state=row["state"]) if "state" in row else None,
        )
        title = f"{(flow.title or flow.name)[:100]} v{flow.version}"
        keywords = {
            "GenjinWorkspace": row["workspace"],
            "GenjinFlow": flow.name,
            "GenjinCustomer": row.get("customer"),
            "GenjinOutcome": None if definition.job else "running",
        }
        attributes = [SearchAttributePair(_KEYWORDS[name], value) for name, value in keywords.items() if value]
        try:
            handle = await (await self._temporal.client()).start_workflow(
                payloads.JOB_WORKFLOW if definition.job else payloads.FLOW_WORKFLOW,
                launch,
                id=row["id"],
                task_queue=self._lanes.task_queue(row["lane"]),
                task_timeout=_TASK_TIMEOUT,
                memo={"entry": launch_name(row)},
                search_attributes=TypedSearchAttributes([*attributes, SearchAttributePair(_VERSION, row["version"])]),
                static_summary=launch.trigger.data.get("call", flow.name) if definition.job else title,
                request_eager_start=True,
                rpc_timeout=RPC_TIMEOUT,
            )
        except WorkflowAlreadyStartedError:
            return False
        self._lanes.temporal_answered(in_time=True)
        # If it is not eager some other worker may take it, and then nothing here would see it come to rest.
        self._lanes.leave_within(row["_id"], 3 if getattr(handle, "__temporal_eagerly_started", False) else 0.25)
        return True

    async def _already_running(self, row: Document) -> None:
        self._lanes.leave(row["_id"])
        run = await self._temporal.describe(row["id"])
        is_open = run is not None and run.status == WorkflowExecutionStatus.RUNNING
        if run and is_open and await run.memo_value("entry", None) == launch_name(row):
            await self._instances.started(row, now_ms() + _FIRST_SAVE_EXPECTED)
        else:
            delay = _OLD_RUN_CLOSING_MS * 2 ** min(row.get("tries", 0), 6)
            await self._instances.start_later(row, delay)
            self._bell.ring_here(f"starts.{row['queue']}", delay + 1)
