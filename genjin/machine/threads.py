"""The moves that step kinds are written with: go, sleep, fork, fail, read and write ctx."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from genjin import limits
from genjin.customers.copies import RecordCopy
from genjin.durations import HOUR
from genjin.errors import InvalidInput, TooLarge
from genjin.events import EMPLOYEE, Event, key_text
from genjin.expressions import Scope, condition, render
from genjin.jsondata import JsonObject, require_plain, to_bytes
from genjin.language.definition import Definition
from genjin.language.holds import SendWindow
from genjin.language.rules import EventRule, VoidRule
from genjin.machine import tracking
from genjin.machine.messages import Message, Verdict
from genjin.machine.outcomes import Failed
from genjin.machine.state import Cause, Effect, KeptEvent, Phase, State, Status, Thread
from genjin.machine.trace import brief
from genjin.matching import agrees
from genjin.steps.action import ActionStep
from genjin.steps.base import END, Step, TimedStep
from genjin.steps.call import Call

_LONGEST_LAG = HOUR

Patched = Callable[[str], bool]


def always_patched(change: str) -> bool:
    return True


class Threads:
    def __init__(self, definition: Definition, state: State, patched: Patched = always_patched) -> None:
        self.definition = definition
        self.state = state
        self.patched = patched
        """Whether a named change of behaviour applies. It does not in a replay of history from before the change."""
        self.now = 0
        self.copy: RecordCopy | None = None
        """The driver gives a fresh one with each input, if the instance needs one. It is not part of the state."""
        self.trace: list[JsonObject] = []
        """Trace lines that are not saved yet."""
        self.changed_messages: dict[str, Message] = {}
        """Messages whose status is not saved yet."""
        self._context_changed = False

    @property
    def running(self) -> bool:
        return self.state.status == "running"

    def step_of(self, where: Thread | Effect) -> Step:
        return self.definition.flows[where.flow].by_id[where.step]

    def places_around(self, thread: Thread) -> list[str]:
        """The thread's step, and each `call` or `parallel` step that it is inside."""
        return [self.place(above) for above in self.lineage(thread) if above.step != END]

    def place(self, where: Thread | Effect) -> str:
        return where.step if where.flow == self.definition.flow.name else f"{where.flow}/{where.step}"

    def thread(self, number: int | None) -> Thread | None:
        return None if number is None else next((thread for thread in self.state.threads if thread.id == number), None)

    def children(self, parent: Thread) -> list[Thread]:
        return [thread for thread in self.state.threads if thread.parent == parent.id]

    def lineage(self, thread: Thread | None) -> list[Thread]:
        """The thread, then each thread above it."""
        return [] if thread is None else [thread, *self.lineage(self.thread(thread.parent))]

    def note(self, where: Thread | Effect | None, kind: str, **details: Any) -> None:
        self.trace.append({"at": self.now, "kind": kind, "step": self.place(where) if where else None, **details})

    # Reading and writing ctx. With no thread, it is the main flow's.

    def scope(self, thread: Thread | None, event: Event | None = None) -> Scope:
        state = self.state
        while thread and thread.ctx is None:
            thread = self.thread(thread.parent)
        return Scope(
            ctx=thread.ctx if thread and thread.ctx is not None else state.ctx,
            trigger=state.trigger.data,
            event=event.data if event else None,
            customer=self.copy.customer if self.copy else None,
            employee=self.copy.employee if self.copy else None,
            started_at=state.trigger.time,
            now=self.now,
            zone=state.zone,
            patched=self.patched,
        )

    def is_true(self, when: str | None, thread: Thread | None, event: Event | None = None) -> bool:
        if when is None:
            return True
        result, read = condition(when, self.scope(thread, event))
        self.note(thread, "condition", when=when, result=result, values=brief(read))
        return result

    def step_applies(self, thread: Thread, step: Step) -> bool:
        """A step's own `when`. Asked again before each attempt, it is traced again only if something changed."""
        if step.when is None:
            return True
        result, read = condition(step.when, self.scope(thread))
        values = brief(read)
        if not result or values != thread.condition_read:
            self.note(thread, "condition", when=step.when, result=result, values=values)
        thread.condition_read = values
        return result

    def rule_applies(self, rule: EventRule | VoidRule, thread: Thread | None, event: Event) -> bool:
        return (
            event.type in (rule.on or ())
            and agrees(event.data, self.state.trigger.data, list(self.state.key), rule.match)
            and not self._spelt_apart_in_replay(event, rule.match)
            and self.is_true(rule.when, thread, event)
        )

    def _spelt_apart_in_replay(self, event: Event, match: list[str] | None) -> bool:
        """In histories of format 1, an employee's id in another letter case did not match."""
        if EMPLOYEE not in (match or self.state.key):
            return False
        spelling = key_text(event.data.get(EMPLOYEE))
        differs = spelling not in (None, key_text(self.state.trigger.data.get(EMPLOYEE)))
        return differs and not self.patched("employee-ids-ignore-case")

    def write(self, thread: Thread | None, name: str, value: Any) -> None:
        ctx = self.scope(thread).ctx
        if name not in ctx or to_bytes(ctx[name]) != to_bytes(value):
            require_plain(value, f"ctx.{name}")
            limits.require_within(len(to_bytes(ctx | {name: value})), limits.CONTEXT_BYTES, f"ctx, with {name},")
            ctx[name] = value
            self._context_changed = True

    def assign(self, thread: Thread | None, values: JsonObject, event: Event | None = None) -> None:
        self._fill(thread, values, event)
        if values:
            ctx = self.scope(thread).ctx
            self.note(thread, "set", values=brief({name: ctx[name] for name in values}))

    def _fill(self, thread: Thread | None, values: JsonObject, event: Event | None = None) -> None:
        for name, value in values.items():
            self.write(thread, name, render(value, self.scope(thread, event)))

    def send_window(self, thread: Thread) -> SendWindow | None:
        windows = (self.definition.flows[above.flow].send_window for above in self.lineage(thread))
        return next(filter(None, windows), None)

    # Moving.

    def go(self, thread: Thread, target: str | None = None) -> None:
        thread.step = target or self.definition.flows[thread.flow].following[thread.step]
        self.pause_at(thread, "entering")

    def pause_at(self, thread: Thread, phase: Phase, waiting_for: str | None = None) -> None:
        thread.phase, thread.waiting_for, thread.wake_at = phase, waiting_for, None

    def sleep_for(
        self, thread: Thread, phase: Phase, duration: int, waiting_for: str, *, quietly: bool = False
    ) -> None:
        self.sleep(thread, phase, self.now + duration, waiting_for, quietly=quietly)
        thread.next_due_at = max(thread.due_at, self.now - _LONGEST_LAG) + duration

    def sleep(self, thread: Thread, phase: Phase, until: int, waiting_for: str, *, quietly: bool = False) -> None:
        thread.next_due_at = until
        if thread.wake_at is None:
            thread.slept_at = self.now
        thread.phase, thread.waiting_for, thread.wake_at = phase, waiting_for, until
        if not quietly:
            self.note(thread, "waiting", until=until, **{"for": waiting_for})

    def waited(self, thread: Thread, event_number: int | None = None) -> None:
        """Time passed, or an event was used up: a loop may go round again."""
        self.state.waits += 1
        thread.position = self.state.applied if event_number is None else max(thread.position, event_number)

    def moved_by_time(self, thread: Thread, at: int) -> None:
        thread.cause = thread.cause.after_waiting(at) if thread.cause else Cause(time=at)

    def moved_by_event(self, thread: Thread, event: Event) -> None:
        thread.due_at = max(thread.due_at, event.stored)
        thread.cause = Cause.of(event, not_before=thread.cause.time if thread.cause else 0)

    def use_up(self, kept: KeptEvent) -> None:
        self.state.kept.remove(kept)
        self.state.kept_bytes -= kept.size

    def count_visit(self, thread: Thread) -> int:
        place = self.place(thread)
        self.state.visits[place] = 1 if self.definition.job else self.state.visits.get(place, 0) + 1
        return self.state.visits[place]

    def fork(self, parent: Thread, flow: str, step: str) -> Thread:
        self.state.forks += 1
        child = Thread(
            id=self.state.forks,
            flow=flow,
            step=step,
            parent=parent.id,
            position=parent.position,
            # A branch's first step follows the step before the fork.
            mark=parent.previous_mark,
            cause=parent.cause,
            due_at=parent.due_at,
        )
        self.state.threads.append(child)
        self.pause_at(parent, "joining")
        return child

    def call(self, parent: Thread, name: str, given: JsonObject) -> None:
        flow = self.definition.flows[name]
        child = self.fork(parent, name, flow.steps[0].id)
        child.ctx = {}
        for field, value in given.items():
            self.write(child, field, value)
        self._fill(child, {field: value for field, value in flow.context.items() if field not in given})

    def stop_children(self, parent: Thread) -> None:
        for child in self.children(parent):
            self.stop_children(child)
            self.state.threads.remove(child)
            tracking.abandon(self, child, Verdict("withdrawn", "branch"))
            for effect in list(self.state.effects.values()):
                if effect.thread == child.id:
                    effect.thread = None
                    self.give_up(effect)

    def give_up(self, effect: Effect) -> None:
        """Withdraw the effect if that is possible. One that is being performed is dealt with when it returns."""
        effect.unwanted = True
        if effect.phase == "queued" or (effect.phase == "watching" and effect.outstanding):
            effect.phase = "closing"
        elif effect.phase == "watching":
            del self.state.effects[effect.key]

    # Ending.

    def time_out(self, thread: Thread, step: TimedStep, reason: str) -> None:
        self.note(thread, "timeout", reason=reason)
        if step.on_timeout:
            self.go(thread, step.on_timeout)
        else:
            self.end("expired", reason, stuck=thread)

    def fail(self, thread: Thread, error: Failed, *, traced: bool = False) -> None:
        """Take the nearest `onError`: the step's own, or that of a `call` above it."""
        details = error_details(error)
        if not traced:
            self.note(thread, "error", error=details)
        for above in self.lineage(thread):
            step = self.step_of(above) if above.step != END else None
            if isinstance(step, ActionStep | Call) and step.on_error:
                self.stop_children(above)
                self.state.error_step = above.step
                self.write(above, "error", details)
                self.go(above, step.on_error)
                return
        self.end_in_error(details, thread)

    def failing(self, thread: Thread | None) -> _Failing:
        """In this block, an expression that cannot be evaluated, or a context past its limit, fails the instance."""
        return _Failing(self, thread)

    def end_in_error(self, error: JsonObject, thread: Thread | None) -> None:
        self.state.error = error
        self.end("failed", f"{error['kind']} error {error['code']}: {error['message']}", stuck=thread)

    def end(self, status: Status, reason: str, *, stuck: Thread | None = None) -> None:
        state = self.state
        if stuck:
            self.pause_at(stuck, "stuck")
            if stuck.step != END:
                state.step, state.step_entered_at = self.place(stuck), stuck.entered_at
        state.status, state.reason, state.ended_at = status, reason, self.now
        self._context_changed = False
        self.note(None, "ended", status=status, reason=reason)
        for thread in state.threads:
            tracking.abandon(self, thread, Verdict("withdrawn", status))
        for effect in list(state.effects.values()):
            self.give_up(effect)


@dataclass(slots=True)
class _Failing:
    """A class, since it surrounds every move and `contextmanager` costs several times as much."""

    threads: Threads
    thread: Thread | None

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, InvalidInput):
            return False
        if self.threads.running:
            code = "too_large" if isinstance(error, TooLarge) else "expression"
            self.threads.end_in_error({"kind": "permanent", "code": code, "message": str(error)}, self.thread)
        return True


def error_details(error: Failed) -> JsonObject:
    return {name: value for name, value in asdict(error).items() if name in ("kind", "code", "message")}
