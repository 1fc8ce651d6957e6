"""Writes again what a restore took from MongoDB, as far as Temporal's histories know it.

A history is replayed through the workflow's code, which asks for the same saves and effects as it did the first time.
"""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal
from zoneinfo import ZoneInfo

from temporalio import workflow
from temporalio.client import WorkflowExecution, WorkflowExecutionStatus
from temporalio.worker import (
    Interceptor,
    StartActivityInput,
    StartLocalActivityInput,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
    WorkflowOutboundInterceptor,
)

from activities.saving import Saver
from activities.tasks.joining import adopt
from activities.tasks.members import Members
from adapters.clock import now_ms
from adapters.lanes import LANES
from adapters.mongo import transitions
from adapters.mongo.catalog import Catalog
from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Claim, Ledger
from adapters.mongo.locks import Locks
from adapters.mongo.record import Record
from adapters.mongo.task_members import TaskMembers
from adapters.mongo.tasks import Tasks
from adapters.services import Services
from adapters.temporal import Temporal
from engine.reports.replay import has_run, make_replayer, replay_failure
from engine.runtime.starter import ENTRY_MEMO
from genjin.actions.wecom import SEND_TEXT
from genjin.crm.jobs import JOB_EVENT
from genjin.events import Event
from genjin.jsondata import to_text
from genjin.language.definition import Definition
from genjin.machine.outcomes import Accepted, Confirmed, Failed, Outcome, Queued, Withdrawn, outcome_from_json
from genjin.machine.payloads import EffectRequest, Launch, News, Progress, Reply
from genjin.machine.state import Effect
from genjin.routing import caseless_id, lock_name
from genjin.times import format_time, to_ms

_ENDING_LOST = "how it ended was lost when MongoDB was restored"
_IN_DOUBT = Failed("unknown", "restored", "it was under way when MongoDB was restored from an older copy")


@dataclass(frozen=True, slots=True, kw_only=True)
class Send:
    instance: str
    step: str
    action: str
    customer: str | None
    at: str
    certain: bool
    """False if the history does not say whether it went out."""


@dataclass(slots=True)
class _Replayed:
    """What one run asked of MongoDB, and was told by it."""

    saves: list[Progress] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    performed: dict[str, tuple[Effect, Outcome | None, int]] = field(default_factory=dict)
    """Each effect's last attempt, its outcome if the history has one, and its time."""
    concluded: dict[str, Outcome] = field(default_factory=dict)
    """The effects that were confirmed or withdrawn in the end."""

    def asked(self, request: object, answer: workflow.ActivityHandle[Any]) -> None:
        request, at = copy.deepcopy(request), workflow.time_ns() // 1_000_000
        progress = request.progress if isinstance(request, EffectRequest) else request
        if isinstance(progress, Progress):
            self.saves.append(progress)
        if isinstance(request, EffectRequest) and request.kind == "perform":
            self.performed[request.effect.key] = request.effect, None, at

        def on_answer(done: asyncio.Future[Any]) -> None:
            if not done.cancelled() and not done.exception():
                self._told(request, done.result())

        answer.add_done_callback(on_answer)

    def _told(self, request: object, answer: News | Reply) -> None:
        news = answer if isinstance(answer, News) else answer.news
        self.events += news.events if news else []
        for key, reported in news.outcomes if news else ():
            self._learnt(key, outcome_from_json(reported))
        if not isinstance(request, EffectRequest) or not isinstance(answer, Reply) or answer.slow:
            return
        if answer.outcome:
            self._learnt(request.effect.key, outcome_from_json(answer.outcome))
        else:
            del self.performed[request.effect.key]

    def _learnt(self, key: str, outcome: Outcome) -> None:
        effect, known, at = self.performed.get(key, (None, None, 0))
        if effect is None or isinstance(known, Accepted):
            is_last_error = isinstance(outcome, Failed) and outcome.kind != "retryable"
            if is_last_error or isinstance(outcome, Confirmed | Withdrawn):
                self.concluded[key] = outcome
        elif isinstance(outcome, Accepted | Failed):
            self.performed[key] = effect, outcome, at
        elif not isinstance(outcome, Queued):
            del self.performed[key]


class _Listener(Interceptor):
    """Histories are replayed one at a time, each into a new `replayed`."""

    replayed = _Replayed()

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> type[WorkflowInboundInterceptor]:
        listener = self

        class Outbound(WorkflowOutboundInterceptor):
            def start_local_activity(self, input: StartLocalActivityInput) -> workflow.ActivityHandle[Any]:
                listener.replayed.asked(input.args[0], answer := super().start_local_activity(input))
                return answer

            def start_activity(self, input: StartActivityInput) -> workflow.ActivityHandle[Any]:
                listener.replayed.asked(input.args[0], answer := super().start_activity(input))
                return answer

        class Inbound(WorkflowInboundInterceptor):
            def init(self, outbound: WorkflowOutboundInterceptor) -> None:
                super().init(Outbound(outbound))

        return Inbound


class CatchUp:
    def __init__(self, services: Services, *, dry_run: bool) -> None:
        self._services, self._dry_run = services, dry_run
        self._instances, self._ledger = services.get(Instances), services.get(Ledger)
        self._listener = _Listener()
        self._replaying = asyncio.Lock()
        self._sends: dict[str, Send] = {}
        self.changed: set[str] = set()
        self.lost_jobs: list[str] = []
        self.unreadable: list[str] = []

    @property
    def sends(self) -> list[Send]:
        return sorted(self._sends.values(), key=lambda send: send.at)

    @contextmanager
    def replaying(self) -> Iterator[None]:
        with make_replayer(self._listener) as self._replayer:
            yield

    async def with_runs(
        self, runs: AsyncIterator[WorkflowExecution], since: int, progress: Callable[[int], None]
    ) -> None:
        """Oldest first, so that an instance's entries, and the runs that continue each other, are met in order."""
        for done, run in enumerate(sorted([run async for run in runs], key=lambda run: run.start_time), 1):
            await self.with_run(run, since)
            progress(done)

    async def with_run(self, run: WorkflowExecution, since: int = 0) -> Literal["finished", "unfinished", "unreadable"]:
        client = await self._services.get(Temporal).client()
        history = await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
        if history.events[-1].event_time.ToMilliseconds() < since:
            return "unfinished"
        replayed = _Replayed()
        async with self._replaying:
            self._listener.replayed = replayed
            if has_run(history) and await replay_failure(self._replayer, history):
                self.unreadable.append(run.id)
                return "unreadable"
        started = history.events[0].workflow_execution_started_event_attributes
        [launch] = await client.data_converter.decode(started.input.payloads, [Launch])
        number = int((await run.memo_value(ENTRY_MEMO, "/1")).partition("/")[2])
        finished = any(progress.finished for progress in replayed.saves)
        record = await self._instances.get(launch.ref)
        if record is None and launch.trigger.type == JOB_EVENT and not finished:
            await self._give_up_job(run)
            return "finished"
        record = record or await self._put_back_record(run, launch, number)
        await self._put_back_effects(record, replayed)
        later = [progress for progress in replayed.saves if progress.saved.revision > record.revision]
        if later or number > record.launch:
            self.changed.add(record.ref)
        if not self._dry_run:
            await self._put_back_progress(record, number, later, replayed.events)
        return "finished" if finished else "unfinished"

    async def with_unmade_tasks(self) -> None:
        """End the messages that waited for a task as unknown. One may have been made, and no history would say."""
        for task in await self._services.get(Tasks).unsettled_by_a_restore():
            members = Members(self._services, task.id)
            for entry in await self._services.get(TaskMembers).of(task.id):
                if record := await self._instances.get(entry.ref):
                    self._note_send(record, entry.key, entry.step, entry.action, entry.claimed_at, certain=False)
            if not self._dry_run:
                await members.settle([(entry, _IN_DOUBT) for entry in await members.present()])

    def _note_send(self, record: Record, key: str, step: str, action: str, at: int, *, certain: bool) -> None:
        when = format_time(at, ZoneInfo(record.zone))
        self._sends[key] = Send(
            instance=record.id, step=step, action=action, customer=record.customer, at=when, certain=certain
        )

    async def _give_up_job(self, run: WorkflowExecution) -> None:
        """Only MongoDB had the job's message. No record is made, so the job runs if its message is sent again."""
        self.lost_jobs.append(run.id)
        if not self._dry_run and run.status == WorkflowExecutionStatus.RUNNING:
            handle = (await self._services.get(Temporal).client()).get_workflow_handle(run.id, run_id=run.run_id)
            await handle.terminate(reason="its message was lost when MongoDB was restored")

    async def _put_back_record(self, run: WorkflowExecution, launch: Launch, number: int) -> Record:
        definition = Definition.model_validate(launch.definition)
        flow, exclusive = definition.flow, definition.flow.exclusive
        caseless = caseless_id(launch.workspace, flow.name, launch.key)
        record = Record.new(
            launch.workspace,
            run.id,
            launch.ref,
            definition,
            launch.trigger,
            lane=next(lane for lane in LANES if run.task_queue.endswith(lane)),
            zone=launch.zone,
            now=to_ms(run.start_time),
            launch=number,
            key=list(launch.key.items()),
            caseless_id=caseless,
            caseless_entry=1 if caseless else None,
            lock=lock_name(launch.workspace, flow, launch.trigger),
            priority=exclusive.priority if exclusive else None,
        )
        self.changed.add(record.ref)
        if self._dry_run:
            return record
        if not definition.job:
            await self._services.get(Inbox).put_back(launch.workspace, launch.trigger)
            for each in definition.flows.values():
                await self._services.get(Catalog).add_version(
                    launch.workspace, each, to_text(each.to_json()), "recover"
                )
        if latest := await self._instances.latest(record.id, caseless):
            record = record.following(latest)
            # An earlier entry had ended before this one began, whether or not its history is still there.
            await self._instances.apply(latest.ref, transitions.stop("cancelled", _ENDING_LOST, now_ms()))
            await self._instances.apply(latest.ref, transitions.close(latest))
        await self._instances.create(record)
        if record.lock:
            locks = self._services.get(Locks)
            await locks.take(record, await locks.get(record.lock))
        return record

    async def _put_back_effects(self, record: Record, replayed: _Replayed) -> None:
        for key, (effect, outcome, at) in replayed.performed.items():
            entry = await self._ledger.get(key)
            known_states = ("accepted",) if isinstance(outcome, Accepted) else ("accepted", "unknown")
            is_known = entry is not None and entry.state in known_states
            if is_known or (isinstance(outcome, Failed) and outcome.kind != "unknown"):
                continue
            self._note_send(record, key, effect.step, effect.action, at, certain=isinstance(outcome, Accepted))
            if not self._dry_run:
                claim = Claim(effect=effect, workspace=record.workspace, repeatable=False, made_at=at)
                await self._ledger.put_back(claim, outcome or _IN_DOUBT)
                if isinstance(outcome, Accepted) and outcome.outstanding and key not in replayed.concluded:
                    await self._watch_again(record, effect, outcome)
        for key, final in () if self._dry_run else replayed.concluded.items():
            await self._ledger.conclude(key, final)

    async def _watch_again(self, record: Record, effect: Effect, outcome: Accepted) -> None:
        """History holds no receipts, but it has the id of a task. Nothing else can be withdrawn any more."""
        entry = await self._ledger.get(effect.key)
        if entry and outcome.result and (msgid := outcome.result.get("messageId")):
            await adopt(self._services, entry, record, SEND_TEXT.read(effect.arguments, record.trigger.data), msgid)
        else:
            await self._ledger.conclude(effect.key, _IN_DOUBT)

    async def _put_back_progress(self, record: Record, number: int, saves: list[Progress], events: list[Event]) -> None:
        for event in events:
            await self._services.get(Inbox).put_back(record.workspace, event)
        if number > record.launch:
            await self._instances.apply(record.ref, transitions.catch_up_launch(number))
        for progress in saves:
            await self._services.get(Saver).save(progress)
        # The instance may be waiting for an effect that was settled just now.
        await self._instances.apply(record.ref, transitions.request_wake("recovered", now_ms(), lane="bulk"))
        if number == record.launch:
            await self._instances.apply(record.ref, transitions.confirm_start(record, now_ms()))
