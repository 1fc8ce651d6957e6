"""The interpreter: a definition, a state, an input and a time give the next state and the effects to carry out.

It does no I/O and reads no clock. The Temporal workflow and the simulator are both drivers of it:

1. `receive` every stored event, then `tick` if `next_timer` has come;
2. carry out each effect from `next_effect`, and each of `closing`, and hand back the `outcome`;
3. stop when it is `finished`.
"""

from collections.abc import Iterable
from dataclasses import replace

from genjin import limits
from genjin.customers.copies import RecordCopy
from genjin.errors import Conflict, ExpressionError
from genjin.events import Event
from genjin.expressions import condition
from genjin.jsondata import to_bytes
from genjin.language.definition import Definition, Flow
from genjin.machine import rewording, settling, tracking
from genjin.machine.gate import PAUSED
from genjin.machine.messages import Verdict
from genjin.machine.outcomes import Outcome
from genjin.machine.state import Cause, Effect, KeptEvent, State, Status, Thread
from genjin.machine.threads import Patched, Threads, always_patched
from genjin.machine.trace import brief
from genjin.steps.action import ActionStep
from genjin.steps.base import END

KEPT_BYTES = 512 * limits.KIB
_KEPT_OVERHEAD = 200


class Machine(Threads):
    @classmethod
    def start(
        cls,
        definition: Definition,
        trigger: Event,
        *,
        ref: str,
        key: dict[str, str],
        zone: str,
        now: int,
        early: Iterable[Event] = (),
        copy: RecordCopy | None = None,
        patched: Patched = always_patched,
    ) -> Machine:
        """`early` are the stored events that reach the instance. They are applied before the first step."""
        flow = definition.flow
        machine = cls(definition, State(ref=ref, key=key, zone=zone, trigger=replace(trigger, private={})), patched)
        machine.now, machine.copy = now, copy
        # Every customer of an enrolment has the same time, however long it took to store them all.
        due_at = trigger.time if trigger.only_flow else trigger.stored
        main = Thread(id=0, flow=flow.name, step=flow.steps[0].id, cause=Cause.of(trigger), due_at=due_at)
        machine.state.threads.append(main)
        machine.note(None, "started", type=trigger.type, id=trigger.id, data=brief(trigger.data))
        with machine.failing(None):
            machine._fill(None, flow.context)
        for event in early:
            machine._apply(event)
        machine._run()
        return machine

    # Inputs.

    def receive(self, event: Event, now: int) -> None:
        """Apply an event that reaches this instance. A repeat changes nothing."""
        self.now = now
        if self.running and not self.state.cursor.has(event):
            # After an outage, a wait whose deadline passed before the event was stored has timed out.
            self._fire_timers(event.stored - 1, only_timeouts=True)
            self._apply(event)
            self._run()

    def tick(self, now: int, due_by: int | None = None) -> None:
        """Fire the timers due by `due_by`: the time up to which every stored event has been received."""
        self.now = now
        self._fire_timers(now if due_by is None else due_by)

    def outcome(self, key: str, outcome: Outcome, now: int) -> None:
        """What came of performing, reading back or withdrawing an effect."""
        self.now = now
        if effect := self.state.effects.get(key):
            with self.failing(self.thread(effect.thread)):
                settling.settle(self, effect, outcome)
            if self.state.upgrades and effect in self.watched():
                rewording.reword(self, effect)
            self._run()

    def reconsider(self, key: str) -> None:
        """The gate stopped the effect before it was performed, because there are events to receive first."""
        effect = self.state.effects.pop(key)
        if effect.unwanted and key in self.state.messages:
            tracking.track(self, effect, Verdict("withdrawn", tracking.why_unwanted(self)))
        if thread := self.thread(effect.thread):
            self.pause_at(thread, "ready")

    def upgrade(self, definition: Definition, number: int, by: str, now: int) -> None:
        """Go on under a version that differs only in wording. Messages that still wait take the new words."""
        self.definition, self.now = definition, now
        if number > self.state.upgrades and self.running:
            self.state.upgrades = number
            self.note(None, "upgraded", version=definition.flow.version, by=by)
            for effect in self.watched():
                rewording.reword(self, effect)
            self._recall_what_has_changed()

    def release(self, now: int) -> None:
        """A pause may have been lifted: ask the gate again."""
        self.now = now
        for thread in list(self.state.threads):
            if self.running and thread.phase == "held" and thread.held_by == PAUSED:
                thread.position = self.state.applied
                self.step_of(thread).wake(self, thread)
        self._run()

    def stop(self, status: Status, reason: str, now: int) -> None:
        """End it from outside: cancelled or superseded."""
        self.now = now
        if self.running:
            self.end(status, reason)

    def retry(self, by: str, now: int) -> None:
        """Make a failed or expired instance live again. It moves once `resume` is called."""
        state, self.now = self.state, now
        if state.status not in ("failed", "expired"):
            raise Conflict(f"it is {state.status}, and only a failed or expired instance can be retried")
        state.status, state.reason, state.ended_at, state.error = "running", None, None, None
        state.missed = None
        state.waits += 1
        self.note(None, "retried", message=f"retried by {by}")

    def resume(self, now: int) -> None:
        """Go on after a `retry`, once the events stored in the meantime have been received."""
        self.now, self._context_changed = now, True
        with self.failing(None):
            unset = {name: value for name, value in self.definition.flow.context.items() if name not in self.state.ctx}
            self._fill(None, unset)
        for thread in list(self.state.threads):
            orphaned = thread.phase in ("acting", "confirming") and thread.effect_key not in self.state.effects
            if self.running and (thread.phase == "stuck" or orphaned):
                thread.due_at = now
                with self.failing(thread):
                    self.stop_children(thread)
                    if thread.step == END or not self.step_applies(thread, self.step_of(thread)):
                        self.go(thread, END if thread.step == END else None)
                    else:
                        self.step_of(thread).resume(self, thread)
        self._run()

    # What the driver must do.

    def next_effect(self, now: int) -> Effect | None:
        """The next action to perform. Ask only when it can be performed at once."""
        self.now = now
        while self.running and (thread := next((t for t in self.state.threads if t.phase == "ready"), None)):
            step, effect = self.step_of(thread), None
            assert isinstance(step, ActionStep)
            with self.failing(thread):
                if not self._voided_by_context():
                    effect = step.attempt(self, thread)
            if effect:
                self.state.effects[effect.key] = effect
                return effect
            self._run()
        return None

    def closing(self) -> list[Effect]:
        """Effects to withdraw. One with an `answer` is a question that was answered, not a withdrawal."""
        return [effect for effect in self.state.effects.values() if effect.phase == "closing"]

    def watched(self) -> list[Effect]:
        return [effect for effect in self.state.effects.values() if effect.phase == "watching"]

    def reported(self) -> list[Effect]:
        """Effects whose outcome the instance is woken for."""
        return [e for e in self.state.effects.values() if e.reported and e.phase in ("queued", "watching")]

    def next_timer(self) -> int | None:
        return min([due for due, _ in self._timers()], default=None)

    @property
    def paused(self) -> bool:
        return self.running and any(t.phase == "held" and t.held_by == PAUSED for t in self.state.threads)

    @property
    def finished(self) -> bool:
        return not self.running and not self.state.effects

    def waiting_for(self) -> list[tuple[str, str, int | None]]:
        """Each step that waits, with what for and until when."""
        if not self.running:
            return []
        deadlines = {effect.thread: effect.deadline for effect in self.watched()}
        return [
            (self.place(thread), thread.waiting_for, thread.wake_at or deadlines.get(thread.id))
            for thread in self.state.threads
            if thread.waiting_for
        ] + [(self.place(e), "the employee to send it", e.deadline) for e in self.watched() if e.thread is None]

    def steps_at(self) -> list[str]:
        """Every step at which it is, or ended. With branches or a called flow there are several."""
        state = self.state
        threads = [thread for thread in state.threads if self.running or self.place(thread) == state.step]
        places = [*filter(None, [state.step]), *(place for thread in threads for place in self.places_around(thread))]
        return list(dict.fromkeys(places))

    # Internals.

    def _timers(self) -> list[tuple[int, Thread | Effect]]:
        if not self.running:
            return []
        sleeping = [(thread.wake_at, thread) for thread in self.state.threads if thread.wake_at is not None]
        return [*sleeping, *((effect.deadline, effect) for effect in self.watched())]

    def _fire_timers(self, due_by: int, *, only_timeouts: bool = False) -> None:
        while due := [
            (at, owner)
            for at, owner in self._timers()
            if at <= due_by and not (only_timeouts and isinstance(owner, Thread) and owner.phase != "listening")
        ]:
            at, owner = min(due, key=lambda timer: timer[0])
            if isinstance(owner, Effect):
                owner.phase = "closing"
                continue
            if at > owner.slept_at:
                self.waited(owner)
            owner.due_at = max(owner.due_at, owner.next_due_at or at)
            # An action that waits to be tried again is still dealing with what led to it.
            if not isinstance(self.step_of(owner), ActionStep):
                self.moved_by_time(owner, at)
            with self.failing(owner):
                self.step_of(owner).wake(self, owner)
            self._run()

    def _frames(self) -> list[tuple[Flow, Thread | None]]:
        """The main flow, and each called flow that is running, with the thread that owns its ctx."""
        called = [(self.definition.flows[t.flow], t) for t in self.state.threads if t.ctx is not None]
        return [(self.definition.flow, None), *called]

    def _apply(self, event: Event) -> None:
        state = self.state
        if not self.running or state.cursor.has(event):
            return
        state.cursor.add(event)
        state.applied += 1
        self.note(None, "event", type=event.type, id=event.id, data=brief(event.data))
        with self.failing(None):
            try:
                for flow, owner in self._frames():
                    for rule in flow.listen:
                        if self.rule_applies(rule, owner, event):
                            self.assign(owner, rule.set, event)
            finally:
                # A broken rule must not hide a void: a failed instance can be retried.
                voided = self._voided_by(event)
            if not voided and not self._voided_by_context():
                settling.take_answer(self, event)
                self._offer(event)

    def _voided_by(self, event: Event) -> bool:
        broken: list[ExpressionError] = []
        for rule, owner in ((rule, owner) for flow, owner in self._frames() for rule in flow.void_rules):
            try:
                if self.rule_applies(rule, owner, event):
                    self.end("voided", event.type)
                    return True
            except ExpressionError as error:
                broken.append(error)
        if broken:
            raise broken[0]
        return False

    def _voided_by_context(self) -> bool:
        for flow, owner in self._frames():
            for rule in flow.void_rules:
                # Asked before every step, so it is traced only when it is true.
                if rule.when and not rule.on and condition(rule.when, self.scope(owner))[0]:
                    self.is_true(rule.when, owner)
                    self.end("voided", rule.when)
                    return True
        return False

    def _offer(self, event: Event) -> None:
        state, awaited = self.state, self.definition.awaited
        if event.type not in awaited:
            return
        for thread in state.threads:
            if thread.phase == "listening" and self.step_of(thread).offer(self, thread, event, state.applied):
                return
        oldest = min((thread.previous_mark for thread in state.threads), default=state.applied)
        if state.kept and state.kept[0].number <= oldest:
            state.kept = [kept for kept in state.kept if kept.number > oldest or awaited[kept.event.type]]
            state.kept_bytes = sum(kept.size for kept in state.kept)
        size = len(to_bytes(event.data)) + _KEPT_OVERHEAD
        if state.kept_bytes + size > KEPT_BYTES:
            limit = limits.describe_size(KEPT_BYTES)
            self.note(None, "dropped", message=f"not kept for a later waitFor: over {limit} of events are kept")
            return
        state.kept.append(KeptEvent(number=state.applied, size=size, event=replace(event, private={})))
        state.kept_bytes += size

    def _run(self) -> None:
        """Move every thread until each one waits."""
        state = self.state
        while self.running:
            thread = next((thread for thread in state.threads if thread.phase == "entering"), None)
            with self.failing(None):
                if self._voided_by_context():
                    return
            if not self.running:
                return
            if thread:
                with self.failing(thread):
                    self._leave(thread) if thread.step == END else self._enter(thread)
            elif self._context_changed:
                self._context_changed = False
                for sleeper in [thread for thread in state.threads if thread.phase == "sleeping"]:
                    with self.failing(sleeper):
                        if self.running:
                            self.step_of(sleeper).context_changed(self, sleeper)
                self._recall_what_has_changed()
            else:
                self._rest()
                return

    def _recall_what_has_changed(self) -> None:
        for effect in self.state.effects.values():
            if effect.message and not effect.is_accepted and (thread := self.thread(effect.thread)):
                step = self.step_of(effect)
                assert isinstance(step, ActionStep)
                effect.recalled = step.has_changed_its_mind(self, thread, effect)
                if effect.recalled and effect.phase == "queued":
                    effect.phase = "closing"

    def _enter(self, thread: Thread) -> None:
        state, step, place = self.state, self.step_of(thread), self.place(thread)
        thread.entered_at, thread.condition_read, thread.effect_key = self.now, None, None
        thread.previous_mark, thread.mark = thread.mark, thread.position
        state.step, state.step_entered_at = place, self.now
        if thread.passed.get(step.id) == state.waits:
            raise ExpressionError(f"the flow came back to {step.id} without having waited for anything")
        thread.passed[step.id] = state.waits
        self.note(thread, "entered")
        if self.step_applies(thread, step):
            state.reached[place] = state.reached.get(place, 0) + 1
            step.enter(self, thread)
        else:
            self.go(thread)

    def _leave(self, thread: Thread) -> None:
        state = self.state
        if self.definition.job and "error" in state.ctx and state.error_step:
            thread.step, thread.effect_key = state.error_step, None
            self.end_in_error(state.ctx.pop("error"), thread)
            return
        state.threads.remove(thread)
        if parent := self.thread(thread.parent):
            parent.position = max(parent.position, thread.position)
            parent.cause, parent.due_at = thread.cause, max(parent.due_at, thread.due_at)
            with self.failing(parent):
                self.step_of(parent).child_ended(self, parent, thread)

    def _rest(self) -> None:
        state = self.state
        if waiting := [thread for thread in state.threads if thread.phase != "joining"]:
            latest = max(reversed(waiting), key=lambda thread: thread.entered_at)
            state.step, state.step_entered_at = self.place(latest), latest.entered_at
        elif not state.effects:
            self.end("completed", "it reached the end" + (f", but {state.missed}" if state.missed else ""))
