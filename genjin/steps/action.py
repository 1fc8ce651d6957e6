"""`action`: ask for an effect, and decide what its outcome means. This is the one retry policy."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, model_validator

from genjin.actions.catalog import traits
from genjin.actions.contract import Contract
from genjin.actions.defaults import needs_an_employee
from genjin.durations import DAY, MINUTE, Duration, parse_duration
from genjin.errors import ExpressionError, InvalidInput
from genjin.events import CUSTOMER, EMPLOYEE, Event, key_text
from genjin.expressions import Scope, condition, render
from genjin.expressions.reads import EVERY_FIELD, reads
from genjin.identity import effect_key
from genjin.jsondata import JsonObject, digest
from genjin.machine import tracking
from genjin.machine.gate import CAP, PAUSED, WINDOW
from genjin.machine.messages import Verdict
from genjin.machine.outcomes import Accepted, Failed, Held, NotYet
from genjin.machine.state import Effect, MessageFacts
from genjin.model import Model
from genjin.steps.base import END, TimedStep

if TYPE_CHECKING:
    from genjin.machine.interpreter import Machine
    from genjin.machine.state import Thread


_HELD_UNTIL = {
    PAUSED: "the paused flow to be resumed",
    WINDOW: "the send window to open",
    CAP: "room under the message cap",
}


class Retry(Model):
    attempts: int = Field(default=5, ge=1, le=100)
    """In all, the first included."""
    delay: Duration = "3s"
    factor: float = Field(default=2, ge=1, le=10)

    def backoff(self, failures: int) -> int:
        """Growth stops at a day, so that many attempts cannot add up to years."""
        first = parse_duration(self.delay)
        return round(min(first * self.factor ** (failures - 1), max(first, DAY)))


class ActionStep(TimedStep):
    kind = "action"

    action: str
    arguments: dict[str, Any] = Field(default_factory=dict, alias="with")
    awaits: Literal["none", "confirmed"] = Field(default="none", alias="await")
    """none goes on once the call is accepted; confirmed waits until its result is seen."""
    timeout: Duration | None = None
    """From acceptance. Under `await: none` it only withdraws an unsent task, by default after 1d."""
    late: Duration = "14d"
    """A hold longer than this is a timeout."""
    on_error: str | None = None
    save_as: str | None = None
    retry: Retry = Field(default_factory=Retry)

    @property
    def traits(self) -> Contract[Any]:
        return traits(self.action)

    @property
    def waits_for_result(self) -> bool:
        return self.awaits == "confirmed" or self.traits.question

    @model_validator(mode="after")
    def _wait_is_bounded(self) -> Self:
        if self.waits_for_result and self.timeout is None:
            raise InvalidInput("this step waits for a result, so it needs a `timeout`, such as 1d")
        return self

    def enter(self, machine: Machine, thread: Thread) -> None:
        thread.effect_key = None
        self.resume(machine, thread)

    def resume(self, machine: Machine, thread: Thread) -> None:
        thread.failures = thread.checks = 0
        thread.held_since = None
        machine.pause_at(thread, "ready")

    def attempt(self, machine: Machine, thread: Thread) -> Effect | None:
        """Decide at the last moment, since events may have come since the step was entered."""
        if not machine.step_applies(thread, self):
            tracking.abandon(machine, thread, Verdict("skipped", "condition"))
            machine.go(thread)
            return None
        scope = machine.scope(thread)
        try:
            arguments = self.render(scope, machine.state.trigger)
        except ExpressionError as error:
            tracking.abandon(machine, thread, Verdict("skipped", "expression", str(error)))
            machine.fail(thread, Failed("permanent", "expression", str(error)))
            return None
        state = machine.state
        if thread.effect_key is None:
            thread.effect_key = effect_key(state.ref, thread.flow, self.id, machine.count_visit(thread))
        state.attempts += 1
        machine.pause_at(thread, "acting", self.action)
        return Effect(
            key=thread.effect_key,
            serial=state.attempts,
            flow=thread.flow,
            step=self.id,
            action=self.action,
            arguments=arguments,
            attempt=thread.failures + 1,
            thread=thread.id,
            window=machine.send_window(thread),
            timeout=parse_duration(self.timeout) if self.timeout else DAY,
            saves=self.save_as is not None,
            cause=thread.cause if self.traits.raises_event else None,
            message=self._message_facts(machine, thread, scope) if self.traits.customer_message else None,
        )

    def render(self, scope: Scope, trigger: Event) -> JsonObject:
        """Where the trigger has no employee, it adds the one who added the trigger's customer last."""
        is_call = self.traits.http_call
        given = {name: render(value, scope, url=is_call and name == "url") for name, value in self.arguments.items()}
        employee = (scope.employee or {}).get("id")
        if employee and not key_text(trigger.data.get(EMPLOYEE)) and self.needs_an_employee(trigger):
            customer = key_text(trigger.data.get(CUSTOMER))
            if key_text(given.get(CUSTOMER, customer)) == customer:
                given[EMPLOYEE] = employee
        return given

    def needs_an_employee(self, trigger: Event) -> bool:
        return needs_an_employee(self.traits, self.arguments, trigger.source)

    @cached_property
    def wording(self) -> str:
        return digest(self.arguments, length=12)

    @cached_property
    def _context_read(self) -> frozenset[str]:
        return reads({"with": self.arguments}).get("ctx", frozenset())

    def _message_facts(self, machine: Machine, thread: Thread, scope: Scope) -> MessageFacts:
        flows, read = machine.definition.flows, self._context_read
        is_last = thread.parent is None and flows[thread.flow].following[self.id] == END
        return MessageFacts(
            due_at=thread.due_at or machine.now,
            batched=any(flows[above.flow].batch for above in machine.lineage(thread)),
            wording=self.wording,
            context={name: value for name, value in scope.ctx.items() if name in read or EVERY_FIELD in read},
            step_waits=self.save_as is not None or not (is_last or self.waits_for_result),
        )

    def has_changed_its_mind(self, machine: Machine, thread: Thread, effect: Effect) -> bool:
        """Whether it would no longer ask for an effect that still waits for its task to be made."""
        scope = machine.scope(thread)
        if effect.message and effect.message.wording != self.wording:
            return True
        try:
            applies = self.when is None or condition(self.when, scope)[0]
            return not applies or self.render(scope, machine.state.trigger) != effect.arguments
        except ExpressionError:
            return True

    def accepted(self, machine: Machine, thread: Thread, effect: Effect, outcome: Accepted) -> None:
        self.save(machine, thread, outcome.result)
        if self.waits_for_result and (outcome.receipt is not None or outcome.outstanding):
            machine.pause_at(thread, "confirming", "an answer" if self.traits.question else "confirmation")
        else:
            effect.thread = None
            machine.go(thread)

    def confirmed(self, machine: Machine, thread: Thread, result: Any) -> None:
        earlier = machine.scope(thread).ctx.get(self.save_as or "")
        both = isinstance(earlier, dict) and isinstance(result, dict)
        self.save(machine, thread, earlier | result if both else result)
        machine.waited(thread)
        machine.go(thread)

    def not_sent(self, machine: Machine, thread: Thread, reason: str) -> None:
        self.save(machine, thread, {"sent": False, "reason": reason})
        machine.go(thread)

    def save(self, machine: Machine, thread: Thread, result: Any) -> None:
        if self.save_as:
            machine.write(thread, self.save_as, result)

    def tries_again(self, thread: Thread, error: Failed) -> bool:
        return error.kind == "retryable" and thread.failures + 1 < self.retry.attempts

    def failed(self, machine: Machine, thread: Thread, error: Failed) -> None:
        tries_again = self.tries_again(thread, error)
        thread.failures += 1
        thread.held_since, thread.checks = None, 0
        if tries_again:
            gap = max(self.retry.backoff(thread.failures), error.retry_after_ms or 0)
            machine.sleep_for(thread, "sleeping", gap, f"attempt {thread.failures + 1}")
        else:
            machine.fail(thread, error, traced=True)

    def not_yet(self, machine: Machine, thread: Thread, wait: NotYet) -> None:
        thread.checks += 1
        if thread.checks >= wait.checks:
            tracking.abandon(
                machine, thread, Verdict("undelivered", wait.code, f"it waited too long for {wait.message}")
            )
            machine.fail(thread, Failed("permanent", wait.code, f"{wait.message} (checked {thread.checks} times)"))
        else:
            machine.sleep_for(thread, "sleeping", wait.after_ms, wait.message, quietly=thread.checks > 1)

    def held(self, machine: Machine, thread: Thread, hold: Held) -> None:
        if thread.held_since is None or thread.held_by != hold.reason or hold.until is not None:
            machine.note(thread, "held", reason=hold.reason, until=hold.until)
        thread.held_since = machine.now if thread.held_since is None else thread.held_since
        thread.held_by, thread.held_until = hold.reason, hold.until
        limit = thread.held_since + parse_duration(self.late)
        waiting_for = _HELD_UNTIL[hold.reason]
        if hold.until is None or hold.until > limit:
            waiting_for += ", with a timeout"
        machine.sleep(thread, "held", min(limit, hold.until or limit), waiting_for, quietly=True)

    def wake(self, machine: Machine, thread: Thread) -> None:
        if thread.phase == "held":
            assert thread.held_since is not None
            limit = thread.held_since + parse_duration(self.late)
            # A timer fires a little late, so a release that was due in time is judged with some room.
            due_in_time = thread.held_until is not None and thread.held_until <= limit
            if machine.now >= limit + (MINUTE if due_in_time else 0):
                tracking.abandon(machine, thread, Verdict("skipped", "tooLate"))
                machine.time_out(thread, self, f"held ({thread.held_by}) for longer than {self.late}")
                return
        machine.pause_at(thread, "ready")
