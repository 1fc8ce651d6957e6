"""Writes again what a restore took from MongoDB, as far as Temporal's histories know it.

A history is replayed through the workflow's code, which asks for the same saves and effects as it did the first time.
"""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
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

from activities.effects import Effects
from activities.saving import Saver
from adapters.clock import now_ms
from adapters.lanes import LANES
from adapters.mongo import transitions
from adapters.mongo.catalog import Catalog
from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Claim, Ledger
from adapters.mongo.locks import Locks
from adapters.mongo.record import Record
from adapters.services import Services
from adapters.temporal import Temporal
from engine.reports.replay import has_run, make_replayer, replay_failure
from engine.runtime.starter import ENTRY_MEMO
from genjin.crm.jobs import JOB_EVENT
from genjin.events import Event
from genjin.jsondata import to_text
from genjin.language.definition import Definition
from genjin.machine.outcomes import Accepted, Confirmed, Failed, Outcome, Withdrawn, outcome_from_json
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
                self._told(request, done.result(), at)

        answer.add_done_callback(on_answer)

    def _told(self, request: object, answer: News | Reply, at: int) -> None:
        news = answer if isinstance(answer, News) else answer.news
        self.events += news.events if news else []
        if not isinstance(request, EffectRequest) or not isinstance(answer, Reply) or answer.slow:
            return
        key, outcome = request.effect.key, outcome_from_json(answer.outcome) if answer.outcome else None
        if request.kind != "perform":
            if isinstance(outcome, Confirmed | Withdrawn) or (
                isinstance(outcome, Failed) and outcome.kind == "permanent"
            ):
                self.concluded[key] = outcome
        elif isinstance(outcome, Accepted | Failed):
            self.performed[key] = request.effect, outcome, at
        else:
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

    async def _give_up_job(self, run: WorkflowExecution) -> None:
        """Its message was sealed in MongoDB alone. With no record of it, the message runs if it is sent again."""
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
            is_known = entry is not None and entry.state in ("accepted", "unknown")
            if is_known or (isinstance(outcome, Failed) and outcome.kind != "unknown"):
                continue
            self._sends[key] = Send(
                instance=record.id,
                step=effect.step,
                action=effect.action,
                customer=record.customer,
                at=format_time(at, ZoneInfo(record.zone)),
                certain=isinstance(outcome, Accepted),
            )
            if not self._dry_run:
                claim = Claim(effect=effect, workspace=record.workspace, repeatable=False, made_at=at)
                known = outcome or _IN_DOUBT
                await self._ledger.put_back(
                    claim, known if key in replayed.concluded else await self._with_receipt(record, claim, known)
                )
        for key, final in () if self._dry_run else replayed.concluded.items():
            await self._ledger.conclude(key, final)

    async def _with_receipt(self, record: Record, claim: Claim, outcome: Outcome) -> Outcome:
        """History holds no receipts. Without one, a task that is still unsent could not be withdrawn."""
        if not isinstance(outcome, Accepted) or not outcome.outstanding:
            return outcome
        effects = self._services.get(Effects)
        found = await effects.search(
            claim.effect.action, claim.effect.arguments, effects.call(claim.effect.key, record), claim.made_at
        )
        return found or replace(outcome, outstanding=False)

    async def _put_back_progress(self, record: Record, number: int, saves: list[Progress], events: list[Event]) -> None:
        for event in events:
            await self._services.get(Inbox).put_back(record.workspace, event)
        if number > record.launch:
            await self._instances.apply(record.ref, transitions.catch_up_launch(number))
        for progress in saves:
            await self._services.get(Saver).save(progress)
        if number == record.launch:
            await self._instances.apply(record.ref, transitions.confirm_start(record, now_ms()))
