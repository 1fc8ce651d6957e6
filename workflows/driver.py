"""Drives the interpreter on Temporal: timers, activities, and continuing as new.

Events are never carried by signals. A signal only says "look", and the instance reads its events from the inbox,
so their order is the inbox's, whichever router was first.
"""

import asyncio
import contextlib
import copy
from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError

from genjin import limits
from genjin.durations import HOUR, SECOND
from genjin.errors import InvalidInput
from genjin.events import Event, read_event
from genjin.jsondata import JsonObject, to_bytes, to_text
from genjin.language.definition import Definition
from genjin.machine import payloads
from genjin.machine.interpreter import Machine
from genjin.machine.outcomes import outcome_from_json
from genjin.machine.payloads import Errand, Launch, Look, News, Progress, Reply, Saved
from genjin.machine.state import Effect, dump_state, load_state
from genjin.matching import Subscription
from genjin.steps.action import ASK_APPROVAL, HTTP_ACTIONS
from workflows import display

ResultT = TypeVar("ResultT")

# Temporal retries only crashes and outages of the store. An action's own failure is a value.
_UNTIL_IT_WORKS = RetryPolicy(initial_interval=timedelta(milliseconds=250), maximum_interval=timedelta(seconds=5))
_LOCAL_TIMEOUT = timedelta(seconds=30)
_LONGEST_ERRAND = timedelta(hours=6)
_HEARTBEAT_TIMEOUT = timedelta(seconds=8)
# Every local activity of a workflow task is written in one request, and a request holds 4 MiB.
_TASK_BYTES = 1 * limits.MIB
_MARKER_BYTES = 2 * limits.KIB
_FIRST_READ_BACK, _LONGEST_READ_BACK = 2 * SECOND, HOUR

_definitions: dict[str, Definition] = {}


def _definition(launch: Launch) -> Definition:
    """Shared between instances, which is safe because a pin always names the same immutable value."""
    definition = _definitions.get(launch.pin)
    if definition is None:
        if len(_definitions) > 1024:
            _definitions.clear()
        definition = _definitions[launch.pin] = Definition.model_validate(launch.definition)
    return definition


def _now() -> int:
    return workflow.time_ns() // 1_000_000


class Driver:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._definition = _definition(launch)
        self._subscription = Subscription.of(launch.workspace, self._definition, launch.trigger, launch.ref)
        self.rung = False
        self.signalled: list[Any] = []
        self.cancel_reason: str | None = None
        self._cancelled_in_temporal = False
        self._revision = 0
        self._unsaved = True
        self._steered = False
        """Something outside has changed its course since the last save, so a re-run might go another way."""
        self._behind = False
        self._resuming = False
        self._untried = launch.saved is None
        self._slow: dict[str, asyncio.Task[None]] = {}
        self._returned: list[tuple[Errand, Reply]] = []
        self._read_back_at: dict[str, int] = {}
        self._task_bytes = 0
        if launch.saved:
            self._adopt(launch.saved)
        else:
            self._begin([])

    def view(self) -> JsonObject:
        return display.view(self._machine)

    async def run(self) -> JsonObject:
        # A cancel request must not interrupt an effect half-way, so it is only noted, like a signal.
        driving = asyncio.create_task(self._drive())
        while not driving.done():
            try:
                await asyncio.shield(driving)
            except asyncio.CancelledError:
                self.cancel_reason, self._cancelled_in_temporal = "cancelled in Temporal", True
        driving.result()
        state = self._machine.state
        if state.status == "failed":
            raise ApplicationError(f"{state.step}: {state.reason}", type="Failed", non_retryable=True)
        if state.status == "cancelled" and self._cancelled_in_temporal:
            raise asyncio.CancelledError
        return {"status": state.status, "reason": state.reason, "step": state.step}

    async def _drive(self) -> None:
        if self._untried and self._subscription and not self._opens_with_an_action():
            await self._look()
            # A re-run's first look may find more events, and would take another branch than one that has sent.
            self._steered = True
        while True:
            self._take_inputs()
            if self._task_bytes > _TASK_BYTES and not self._machine.finished:
                await self._end_task()
            elif self._behind:
                await self._look()
            # Before answering a ring: the gate reads the inbox anyway, and so a re-run repeats the same effects.
            elif effect := self._next_to_perform():
                await self._errand("perform", effect)
            elif self._machine.running and (self.rung or self._timer_is_due()):
                await self._look()
            elif effect := self._idle(self._machine.closing()):
                await self._errand("withdraw", effect)
            elif effect := self._idle([e for e, due in self._read_backs() if due <= _now()]):
                await self._errand("read_back", effect)
            elif self._unsaved:
                await self._save()
            elif self._machine.finished:
                return
            elif workflow.info().is_continue_as_new_suggested() and not self._slow:
                await self._end_task()
            else:
                await self._rest()

    # Starting, and taking in what happened outside.

    def _begin(self, early: list[Event]) -> None:
        launch = self._launch
        self._machine = Machine.start(
            self._definition,
            launch.trigger,
            ref=launch.ref,
            key=launch.key,
            zone=launch.zone,
            now=_now(),
            early=early,
            patched=workflow.patched,
        )

    def _opens_with_an_action(self) -> bool:
        """Then its gate is the first look at the inbox, which saves a welcome one round trip."""
        threads, first = self._machine.state.threads, self._definition.flow.steps[0].id
        return self._machine.running and [(t.step, t.phase) for t in threads] == [(first, "ready")]

    def _adopt(self, saved: Saved) -> None:
        self._machine = Machine(self._definition, load_state(saved.state), workflow.patched)
        self._revision, self._unsaved, self._steered, self._untried = saved.revision, False, False, False
        self._behind = self._resuming = self._machine.running
        display.show(self._machine)

    def _take_inputs(self) -> None:
        while self._returned:
            errand, reply = self._returned.pop(0)
            del self._slow[errand.effect.key]
            self._take_reply(errand, reply)
        while self.signalled:
            self._take_signalled(self.signalled.pop(0))
        if self.cancel_reason and self._machine.running:
            self._take_news(News(stop=("cancelled", self.cancel_reason)))

    def _take_signalled(self, given: Any) -> None:
        now, machine = _now(), self._machine
        self._untried, self._unsaved, self._steered, self.rung = False, True, True, True
        try:
            zone = ZoneInfo(self._launch.zone)
            event = read_event(given, source="operator", now=now, zone=zone, default_id=str(workflow.uuid4()))
        except InvalidInput as error:
            machine.now = now
            machine.note(None, "ignored", message=f"ignored an `event` signal: {error}")
            return
        # The signal is addressed to this instance, so it need not repeat the key.
        event.data, event.stored = (self._subscription.values if self._subscription else {}) | event.data, now
        machine.receive(event, now)

    def _take_news(self, news: News) -> None:
        if news.saved:
            self._adopt(news.saved)
        elif self._untried and news.events:
            self._begin(news.events)
        else:
            for event in news.events:
                self._machine.receive(event, _now())
        if not news.saved:
            self._behind = (news.more or self._resuming) and self._machine.running
        if news.events or (news.stop and self._machine.running):
            self._unsaved = self._steered = True
        if news.stop:
            self._machine.stop(*news.stop, _now())
            self._behind = False
        self._untried = False
        self._task_bytes += len(to_bytes(news)) if news.events or news.saved else 0

    async def _look(self) -> None:
        self.rung, as_of = False, _now()
        news = await self._local(payloads.LOOK, self._looking(), News, "read the inbox")
        resuming, self._resuming = self._resuming and not news.more, self._resuming and news.more
        self._take_news(news)
        if news.more:
            # Saved page by page, so that the trace waiting in memory stays small.
            await self._save()
        elif not news.saved:
            machine, due = self._machine, self._timer_is_due(as_of)
            if resuming or due or machine.paused:
                self._unsaved = self._steered = True
            if resuming:
                machine.resume(_now())
            machine.release(_now())
            machine.tick(_now(), due_by=as_of)

    def _looking(self) -> Look:
        cursor = self._machine.state.cursor
        return Look(ref=self._launch.ref, revision=self._revision, subscription=self._subscription, cursor=cursor)

    def _timer_is_due(self, by: int | None = None) -> bool:
        timer = self._machine.next_timer()
        return timer is not None and timer <= (by or _now())

    # Effects.

    def _idle(self, effects: list[Effect]) -> Effect | None:
        return next((effect for effect in effects if effect.key not in self._slow), None)

    def _next_to_perform(self) -> Effect | None:
        machine, lines = self._machine, len(self._machine.trace)
        left_over = self._idle([effect for effect in machine.state.effects.values() if effect.phase == "performing"])
        effect = left_over or machine.next_effect(_now())
        self._unsaved |= len(machine.trace) > lines
        if effect is None and self._untried and self._subscription:
            self._behind = True
        return effect

    def _read_backs(self) -> list[tuple[Effect, int]]:
        """Each gap is as long as the effect is old. A question is answered by an event, and is not read back."""
        due = []
        for effect in self._machine.watched():
            last = self._read_back_at.get(effect.key)
            if effect.action != ASK_APPROVAL and effect.key not in self._slow:
                first = effect.accepted_at + (_FIRST_READ_BACK if effect.outstanding else 0)
                gap = min(max((last or 0) - effect.accepted_at, _FIRST_READ_BACK), _LONGEST_READ_BACK)
                due.append((effect, first if last is None else last + gap))
        return due

    async def _errand(self, kind: Any, effect: Effect) -> None:
        # A re-run of this workflow task must find the same effect, or the trace would forget it.
        # It finds a job's steps and HTTP calls by taking the same path. Other effects are worth a write to be sure.
        found_again = self._untried or (not self._steered and (self._definition.job or effect.action in HTTP_ACTIONS))
        progress = self._progress(resting=False) if kind == "perform" and not found_again else None
        errand = Errand(kind=kind, effect=effect, look=self._looking(), progress=progress)
        summary = display.errand_label(self._machine, kind, effect)
        reply = await self._local(payloads.ERRANDS[kind], errand, Reply, summary)
        if reply.slow:
            errand = copy.deepcopy(replace(errand, progress=None))
            self._slow[effect.key] = asyncio.create_task(self._wait_for(errand, summary))
            self.rung |= self._untried
            self._untried, self._unsaved = False, self._unsaved or kind == "perform"
        else:
            self._take_reply(errand, reply)

    async def _wait_for(self, errand: Errand, summary: str) -> None:
        reply = await workflow.execute_activity(
            payloads.ERRANDS[errand.kind],
            errand,
            result_type=Reply,
            start_to_close_timeout=_LONGEST_ERRAND,
            heartbeat_timeout=_HEARTBEAT_TIMEOUT,
            retry_policy=_UNTIL_IT_WORKS,
            summary=summary,
        )
        self._returned.append((errand, reply))

    def _take_reply(self, errand: Errand, reply: Reply) -> None:
        key, machine = errand.effect.key, self._machine
        effect, lines = machine.state.effects.get(key), len(machine.trace)
        # While an errand was slow its effect may have moved on, as when the timeout came during a read-back.
        current = effect is not None and (effect.serial, effect.phase) == (errand.effect.serial, errand.effect.phase)
        if reply.news:
            if current:
                machine.reconsider(key)
            self._take_news(reply.news)
            self._unsaved |= reply.news.saved is None
            return
        assert reply.outcome
        if current:
            machine.outcome(key, outcome_from_json(reply.outcome), _now())
        self._read_back_at = {name: at for name, at in self._read_back_at.items() if name in machine.state.effects}
        if errand.kind == "read_back":
            self._read_back_at[key] = _now()
        self.rung |= errand.kind == "perform" and not reply.checked
        self._unsaved |= errand.kind != "read_back" or len(machine.trace) > lines
        self._steered |= errand.kind != "perform" or bool(self._slow)
        self._untried = False
        self._task_bytes += len(to_bytes(reply.outcome)) if errand.effect.saves else 0

    # Saving and resting.

    def _progress(self, *, resting: bool) -> Progress:
        machine, state = self._machine, self._machine.state
        self._revision += 1
        self._unsaved, self._steered = not resting, False
        lines, machine.trace = machine.trace, []
        return Progress(
            ref=state.ref,
            saved=Saved(revision=self._revision, state=dump_state(state)),
            trace=to_text(lines),
            status=state.status,
            reason=state.reason,
            error=state.error,
            step=state.step,
            step_entered_at=state.step_entered_at,
            ended_at=state.ended_at,
            next_timer_at=machine.next_timer(),
            waiting=[{"step": step, "for": what, "until": until} for step, what, until in machine.waiting_for()],
            reached=list(state.reached),
            splits=list(state.splits.items()),
            paused=machine.paused,
            resting=resting,
            finished=machine.finished,
            job=self._definition.job,
        )

    async def _save(self, *, resting: bool = True) -> Saved:
        behind, progress = self._behind, self._progress(resting=resting and not self._behind)
        news = await self._local(payloads.SAVE, progress, News, display.save_label(self._machine))
        if news.saved or news.stop:
            self._take_news(news)
        self._behind |= behind and self._machine.running
        if not self._behind:
            display.show(self._machine)
        return news.saved or progress.saved

    async def _end_task(self) -> None:
        saved = await self._save(resting=False)
        if self._slow or self._machine.trace or self.signalled or self.cancel_reason or self._returned:
            self._task_bytes = 0
            await workflow.sleep(timedelta(milliseconds=1), summary="a pause between workflow tasks")
        else:
            workflow.continue_as_new(replace(self._launch, saved=saved))

    async def _rest(self) -> None:
        machine = self._machine
        times = [due for _, due in self._read_backs()] + [machine.next_timer() or 0]
        wake_at = min(filter(None, times), default=None)
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: bool(
                    self._returned or (machine.running and (self.rung or self.signalled or self.cancel_reason))
                ),
                timeout=None if wake_at is None else timedelta(milliseconds=max(1, wake_at - _now())),
                timeout_summary=display.timer_label(machine),
            )
        self._task_bytes = 0

    async def _local(self, name: str, request: object, result: type[ResultT], summary: str) -> ResultT:
        self._task_bytes += _MARKER_BYTES
        answer: ResultT = await workflow.execute_local_activity(
            name,
            request,
            result_type=result,
            start_to_close_timeout=_LOCAL_TIMEOUT,
            retry_policy=_UNTIL_IT_WORKS,
            # During an outage, waiting on a timer frees the worker's slot.
            local_retry_threshold=timedelta(seconds=2),
            summary=summary,
        )
        return answer
