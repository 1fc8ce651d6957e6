"""Decides what an instance's workflow does next. It does no I/O: the workflow asks, acts, and hands back the result.

Signals never carry events. A wake signal only says that there may be some, and the instance reads them from the
inbox, so their order is the inbox's, whichever router was first.

An instance that reads the customer's record gets a copy with every answer, so each step reads a fresh one.

Running workflows replay these decisions. A change in their order needs a patch; see the runbook.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any
from zoneinfo import ZoneInfo

from genjin import limits
from genjin.actions.catalog import traits
from genjin.customers.copies import RecordCopy
from genjin.durations import HOUR, MINUTE, SECOND
from genjin.errors import InvalidInput
from genjin.events import Event, read_event
from genjin.jsondata import to_bytes, to_text
from genjin.language.definition import Definition
from genjin.machine.copying import wanted_copy
from genjin.machine.interpreter import Machine
from genjin.machine.outcomes import Accepted, outcome_from_json
from genjin.machine.payloads import (
    EffectKind,
    EffectRequest,
    InboxQuery,
    Launch,
    News,
    Progress,
    Reply,
    Saved,
    Upgrade,
    definition_in,
)
from genjin.machine.settling import why_closing
from genjin.machine.state import Effect, dump_state, load_state
from genjin.machine.threads import Patched, always_patched
from genjin.matching import Subscription

# Temporal writes all local activities of one workflow task in a single request, which holds 4 MiB.
_MOST_TASK_BYTES = 1 * limits.MIB
_BYTES_PER_ACTIVITY = 2 * limits.KIB

_FIRST_READ_BACK, _LONGEST_READ_BACK = 2 * SECOND, HOUR


class Reading(Enum):
    """How far the instance has read its events."""

    NOT_YET = auto()
    """Never. If its opening action's gate finds events, it begins again with those applied first."""
    DUE_FIRST = auto()
    """Never, and it must before it does anything else."""
    BEHIND = auto()
    """The last read left more events to read."""
    RESUMING = auto()
    """It goes on from a saved state, and reads all that came meanwhile before it moves."""
    CURRENT = auto()


class Saving(Enum):
    """How the state differs from the one in the record."""

    SAVED = auto()
    CHANGED = auto()
    """A retried workflow task would make the same changes again."""
    DIVERTED = auto()
    """An event or timer changed it. Save before the next action, so that a retried task takes the same branch."""
    DUE = auto()
    """A full page of events was read. Save before the next, so that the trace waiting in memory stays small."""


@dataclass(frozen=True, slots=True)
class ReadInbox:
    query: InboxQuery
    as_of: int
    """Every event stored by this time will be in the answer, so timers due by then may fire."""


@dataclass(frozen=True, slots=True)
class Save:
    progress: Progress
    ends_task: bool = False


@dataclass(frozen=True, slots=True)
class Sleep:
    until: int | None


@dataclass(frozen=True, slots=True)
class EndTask:
    """Let Temporal write this workflow task, and go on in the next."""


@dataclass(frozen=True, slots=True)
class ContinueAsNew:
    launch: Launch


@dataclass(frozen=True, slots=True)
class Finish:
    pass


Decision = ReadInbox | EffectRequest | Save | Sleep | EndTask | ContinueAsNew | Finish


class Driver:
    def __init__(
        self,
        launch: Launch,
        definition: Definition,
        now: int,
        *,
        patched: Patched = always_patched,
        show: Callable[[Machine], None] = lambda machine: None,
        ignored: Callable[[str], None] = lambda signal: None,
    ) -> None:
        """`show` is called whenever there is a saved state to display, and `ignored` for each malformed signal."""
        self._launch, self._definition, self._patched, self._show = launch, definition, patched, show
        self._subscription = Subscription.of(launch.workspace, definition, launch.trigger, launch.ref)
        self._wanted, self._copy = wanted_copy(launch.workspace, definition, launch.trigger), launch.copy
        self._signal_awaits_copy = False
        self.reading, self.saving = Reading.NOT_YET, Saving.CHANGED
        self.wake_pending = False
        self._ignored = ignored
        self._signalled_events: list[tuple[Any, str]] = []
        self._cancel_reason: str | None = None
        self._slow_keys: set[str] = set()
        self._slow_replies: list[tuple[EffectRequest, Reply]] = []
        self._read_back_at: dict[str, int] = {}
        self._revision = self._task_bytes = 0
        self._saved_to_end_task: Saved | None = None
        if launch.saved:
            self._adopt(launch.saved)
        else:
            self._begin([], now)
            if self._subscription and not self._opens_with_an_action():
                self.reading = Reading.DUE_FIRST

    # What may arrive at any moment. It is only noted here, and taken in by the next decision.

    def wake(self) -> None:
        self.wake_pending = True

    def signal_event(self, given: Any, default_id: str) -> None:
        self._signalled_events.append((given, default_id))
        self._signal_awaits_copy = self._copy is not None

    def cancel(self, reason: str) -> None:
        self._cancel_reason = reason

    def slow_effect_returned(self, request: EffectRequest, reply: Reply) -> None:
        self._slow_replies.append((request, reply))

    def should_stop_sleeping(self) -> bool:
        signalled = self.machine.running and (self._signalled_events or self._cancel_reason)
        return bool(self._slow_replies or signalled or (self.wake_pending and self._is_listening))

    # Deciding.

    def decide(self, now: int, *, history_is_long: bool = False) -> Decision:
        if self.reading is Reading.DUE_FIRST or self._signal_awaits_copy:
            return self._read_inbox(now)
        if self._saved_to_end_task:
            return self._end_task(self._saved_to_end_task)
        if self.saving is Saving.DUE:
            return self._save()
        self._take_arrivals(now)
        machine = self.machine
        if self._task_bytes > _MOST_TASK_BYTES and not machine.finished:
            return self._save(ends_task=True)
        if self._is_behind:
            return self._read_inbox(now)
        # Ready actions run before wake signals are handled. The gate reads the inbox anyway,
        # and this way a retried task repeats the same effects.
        if effect := self._next_to_perform(now):
            return self._request("perform", effect)
        if self._is_listening and (self.wake_pending or self._timer_is_due(now)):
            return self._read_inbox(now)
        if effect := self._first_idle(machine.closing()):
            return self._request("withdraw", effect)
        if effect := self._first_idle([effect for effect, due in self._read_backs() if due <= now]):
            return self._request("read_back", effect)
        if self.saving is not Saving.SAVED:
            return self._save()
        if machine.finished:
            return Finish()
        if history_is_long and not self._slow_keys:
            return self._save(ends_task=True)
        self._task_bytes = 0
        return Sleep(min(filter(None, [machine.next_timer(), *(due for _, due in self._read_backs())]), default=None))

    @property
    def _is_listening(self) -> bool:
        """An instance that has ended may still wait to hear of a task that was being made."""
        return self.machine.running or bool(self.machine.reported())

    @property
    def _is_behind(self) -> bool:
        return self.reading in (Reading.DUE_FIRST, Reading.BEHIND, Reading.RESUMING)

    @property
    def _has_not_read(self) -> bool:
        return self.reading in (Reading.NOT_YET, Reading.DUE_FIRST)

    def _opens_with_an_action(self) -> bool:
        """Then its gate is the first read of the inbox, which saves one round trip."""
        threads, first = self.machine.state.threads, self._definition.flow.steps[0].id
        return self.machine.running and [(thread.step, thread.phase) for thread in threads] == [(first, "ready")]

    def _timer_is_due(self, by: int) -> bool:
        timer = self.machine.next_timer()
        return timer is not None and timer <= by

    def _first_idle(self, effects: list[Effect]) -> Effect | None:
        return next((effect for effect in effects if effect.key not in self._slow_keys), None)

    def _next_to_perform(self, now: int) -> Effect | None:
        machine, lines = self.machine, len(self.machine.trace)
        unfinished = [effect for effect in machine.state.effects.values() if effect.phase == "performing"]
        effect = self._first_idle(unfinished) or machine.next_effect(now)
        if len(machine.trace) > lines:
            self._changed()
        if effect is None and self.reading is Reading.NOT_YET and self._subscription:
            self.reading = Reading.DUE_FIRST
        return effect

    def _read_backs(self) -> list[tuple[Effect, int]]:
        """Each gap is as long as the effect is old. A question is answered by an event, and a task is reported."""
        due = []
        for effect in self.machine.watched():
            last = self._read_back_at.get(effect.key)
            if not (traits(effect.action).question or effect.reported) and effect.key not in self._slow_keys:
                first = effect.accepted_at + (_FIRST_READ_BACK if effect.outstanding else 0)
                gap = min(max((last or 0) - effect.accepted_at, _FIRST_READ_BACK), _LONGEST_READ_BACK)
                due.append((effect, first if last is None else last + gap))
        return due

    def _query(self) -> InboxQuery:
        state = self.machine.state
        return InboxQuery(
            ref=state.ref,
            revision=self._revision,
            subscription=self._subscription,
            cursor=state.cursor,
            # After going on from a saved state, either of the two may be the one that is behind.
            upgrades=min(state.upgrades, self._launch.upgrades),
            reported=[(effect.key, effect.is_accepted) for effect in self.machine.reported()],
            wanted=self._wanted if self.machine.running else None,
        )

    def _read_inbox(self, now: int) -> ReadInbox:
        self.wake_pending = self._signal_awaits_copy = False
        self._task_bytes += _BYTES_PER_ACTIVITY
        return ReadInbox(self._query(), now)

    def _request(self, kind: EffectKind, effect: Effect) -> EffectRequest:
        # A retried workflow task must find the same effect, or the trace would forget it. It finds a job's steps
        # and HTTP calls by taking the same path. For other effects it is worth a write to be sure.
        # A retried task gets other copies of the record, so an instance that reads them may take another path.
        is_routine = self._definition.job or (traits(effect.action).http_call and self._copy is None)
        found_again = self._has_not_read or (is_routine and self.saving is not Saving.DIVERTED)
        progress = self._progress(resting=False) if kind == "perform" and not found_again else None
        self._task_bytes += _BYTES_PER_ACTIVITY
        is_recall = not (effect.unwanted or effect.is_accepted)
        why = why_closing(self.machine, effect) if kind == "withdraw" and not is_recall else None
        return EffectRequest(kind=kind, effect=effect, query=self._query(), progress=progress, why=why)

    def _save(self, *, ends_task: bool = False) -> Save:
        self._task_bytes += _BYTES_PER_ACTIVITY
        return Save(self._progress(resting=not ends_task and not self._is_behind), ends_task)

    def _end_task(self, saved: Saved) -> EndTask | ContinueAsNew:
        self._saved_to_end_task, self._task_bytes = None, 0
        # A new run begins with the saved state alone, so nothing else may be waiting in this one.
        if self._slow_keys or self.machine.trace or self._signalled_events or self._cancel_reason:
            return EndTask()
        return ContinueAsNew(replace(self._launch, saved=saved, copy=self._copy))

    def _progress(self, *, resting: bool) -> Progress:
        machine, state = self.machine, self.machine.state
        self._revision += 1
        self.saving = Saving.SAVED if resting else Saving.CHANGED
        lines, machine.trace = machine.trace, []
        messages, machine.changed_messages = list(machine.changed_messages.values()), {}
        moves_at, next_due_at = self._next_move(resting=resting)
        return Progress(
            ref=state.ref,
            saved=Saved(revision=self._revision, state=dump_state(state)),
            trace=to_text(lines),
            status=state.status,
            reason=state.reason,
            error=state.error,
            step=state.step,
            also_at=machine.steps_at()[1:],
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
            version=self._definition.flow.version or 0,
            messages=messages,
            moves_at=moves_at,
            next_due_at=next_due_at,
        )

    def _next_move(self, *, resting: bool) -> tuple[int | None, int | None]:
        """A batch waits for the instances that are about to add to it, and finds them by these two times."""
        machine = self.machine
        if not machine.running or not any(flow.batch for flow in self._definition.flows.values()):
            return None, None
        slow = [effect for effect in machine.state.effects.values() if effect.phase == "performing"]
        if not resting or any(effect.message for effect in slow):
            return machine.now, None
        threads = machine.state.threads
        timers = [(thread.wake_at, thread.next_due_at) for thread in threads if thread.wake_at]
        timers += [(machine.now + MINUTE, t.due_at) for t in threads if t.id in {effect.thread for effect in slow}]
        return min(timers) if timers else (None, None)

    # Taking in what came of a decision.

    def inbox_read(self, read: ReadInbox, news: News, now: int) -> None:
        was_first, was_resuming = self.reading is Reading.DUE_FIRST, self.reading is Reading.RESUMING
        if was_resuming and not news.more:
            self.reading = Reading.BEHIND
        self._take_news(news, now)
        if news.more:
            self.saving = Saving.DUE
        if news.more or news.saved:
            return
        machine = self.machine
        if was_resuming or machine.paused or self._timer_is_due(read.as_of):
            self.saving = Saving.DIVERTED
        elif was_first and self.saving is Saving.CHANGED:
            # A retried task's first read may find more events, and would take another branch than one that has sent.
            self.saving = Saving.DIVERTED
        if was_resuming:
            machine.resume(now)
        machine.release(now)
        machine.tick(now, due_by=read.as_of)

    def saved(self, save: Save, news: News, now: int) -> None:
        if news.saved or news.stop:
            self._take_news(news, now)
        if not self._is_behind:
            self._show(self.machine)
        if save.ends_task:
            self._saved_to_end_task = news.saved or save.progress.saved

    def effect_is_slow(self, request: EffectRequest) -> EffectRequest:
        """Returns the request with which an ordinary activity waits for the effect, while the instance goes on."""
        self._slow_keys.add(request.effect.key)
        if self._has_not_read:
            self.wake_pending = True
            self._stop_beginning()
        if request.kind == "perform":
            self._changed()
        return deepcopy(replace(request, progress=None))

    def effect_returned(self, request: EffectRequest, reply: Reply, now: int) -> None:
        key, machine = request.effect.key, self.machine
        effect, lines = machine.state.effects.get(key), len(machine.trace)
        # While a request was slow its effect may have moved on, as when the timeout came during a read-back.
        current = effect is not None and (effect.serial, effect.phase) == (request.effect.serial, request.effect.phase)
        self._take_copy(reply.copy)
        if reply.news:
            if current:
                machine.reconsider(key)
            self._take_news(reply.news, now)
            if not reply.news.saved:
                self._changed()
            return
        assert reply.outcome
        if current:
            machine.outcome(key, outcome_from_json(reply.outcome), now)
        self._read_back_at = {name: at for name, at in self._read_back_at.items() if name in machine.state.effects}
        if request.kind == "read_back":
            self._read_back_at[key] = now
        if request.kind == "perform" and not reply.checked:
            self.wake_pending = True
        if request.kind == "perform" and not self._slow_keys:
            self._changed()
        elif request.kind != "read_back" or len(machine.trace) > lines:
            self.saving = Saving.DIVERTED
        self._stop_beginning()
        self._task_bytes += len(to_bytes(reply.outcome)) if request.effect.saves else 0

    def _changed(self) -> None:
        if self.saving is Saving.SAVED:
            self.saving = Saving.CHANGED

    def _stop_beginning(self) -> None:
        """Something has happened that beginning again would forget."""
        if self._has_not_read:
            self.reading = Reading.BEHIND if self.reading is Reading.DUE_FIRST else Reading.CURRENT

    def _begin(self, early: list[Event], now: int) -> None:
        launch = self._launch
        self.machine = Machine.start(
            self._definition,
            launch.trigger,
            ref=launch.ref,
            key=launch.key,
            zone=launch.zone,
            now=now,
            early=early,
            copy=self._copy,
            patched=self._patched,
        )

    def _adopt(self, saved: Saved) -> None:
        self.machine = Machine(self._definition, load_state(saved.state), self._patched)
        self.machine.copy = self._copy
        self._revision, self.saving = saved.revision, Saving.SAVED
        self.reading = Reading.RESUMING if self.machine.running else Reading.CURRENT
        self._show(self.machine)

    def _take_copy(self, copy: RecordCopy | None) -> None:
        if copy:
            self._copy = self.machine.copy = copy
            self._task_bytes += len(to_bytes(copy))

    def _take_arrivals(self, now: int) -> None:
        while self._slow_replies:
            request, reply = self._slow_replies.pop(0)
            self._slow_keys.remove(request.effect.key)
            self.effect_returned(request, reply, now)
            # A wake signal that came meanwhile was answered without this effect being asked about.
            self.wake_pending |= bool(self.machine.reported())
        while self._signalled_events:
            self._take_signalled_event(*self._signalled_events.pop(0), now)
        if self._cancel_reason and self.machine.running:
            self._take_news(News(stop=("cancelled", self._cancel_reason)), now)

    def _take_signalled_event(self, given: Any, default_id: str, now: int) -> None:
        self._stop_beginning()
        self.saving, self.wake_pending = Saving.DIVERTED, True
        try:
            zone = ZoneInfo(self._launch.zone)
            event = read_event(given, source="operator", now=now, zone=zone, default_id=default_id)
        except InvalidInput as error:
            self._ignored(f"an `event` signal: {error}")
            self.machine.now = now
            self.machine.note(None, "ignored", message=f"ignored an `event` signal: {error}")
            return
        # The signal is addressed to this instance, so it need not repeat the key.
        event.data, event.stored = (self._subscription.values if self._subscription else {}) | event.data, now
        self.machine.receive(event, now)

    def _take_news(self, news: News, now: int) -> None:
        self._take_copy(news.copy)
        outcomes = [(key, outcome_from_json(outcome)) for key, outcome in news.outcomes]
        # A task is made only when no event is waiting, so that came before all the rest.
        for key, outcome in outcomes:
            if isinstance(outcome, Accepted):
                self.machine.outcome(key, outcome, min(max(outcome.at or now, self.machine.now), now))
        if news.saved:
            self._adopt(news.saved)
        else:
            if self._has_not_read and news.events:
                self._begin(news.events, now)
            else:
                for event in news.events:
                    self.machine.receive(event, now)
            if self.reading is not Reading.RESUMING:
                self.reading = Reading.BEHIND if news.more else Reading.CURRENT
        if news.upgrade:
            self._take_upgrade(news.upgrade, now)
        if news.events or news.upgrade or news.outcomes or (news.stop and self.machine.running):
            self.saving = Saving.DIVERTED
        if news.stop:
            self.machine.stop(*news.stop, now)
        if not self.machine.running:
            self.reading = Reading.CURRENT
        # Any other outcome moves the flow on, so it waits until the last page of events has been read.
        for key, outcome in outcomes if not self._is_behind else ():
            if not isinstance(outcome, Accepted):
                self.machine.outcome(key, outcome, now)
        self._task_bytes += len(to_bytes(news)) if news.events or news.saved or news.upgrade else 0

    def _take_upgrade(self, upgrade: Upgrade, now: int) -> None:
        self._definition = definition_in(upgrade)
        self._launch = replace(self._launch, definition=upgrade.definition, pin=upgrade.pin, upgrades=upgrade.number)
        self._wanted = wanted_copy(self._launch.workspace, self._definition, self._launch.trigger)
        self._take_copy(upgrade.copy)
        self.machine.upgrade(self._definition, upgrade.number, upgrade.by, now)
