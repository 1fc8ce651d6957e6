"""An effect's life after it was asked for: accepted, watched, confirmed, timed out or withdrawn."""

from typing import TYPE_CHECKING

from genjin.actions.catalog import traits
from genjin.events import Event
from genjin.machine import tracking
from genjin.machine.gate import OPT_OUT
from genjin.machine.messages import Verdict, verdict
from genjin.machine.outcomes import (
    Accepted,
    Confirmed,
    Failed,
    Held,
    NotYet,
    Outcome,
    Queued,
    Returned,
    Skipped,
    Unsettled,
    Withdrawn,
)
from genjin.machine.state import Effect, Thread
from genjin.machine.threads import error_details
from genjin.machine.trace import brief, brief_value
from genjin.matching import CARD_CLICKED
from genjin.steps.action import ActionStep

if TYPE_CHECKING:
    from genjin.machine.interpreter import Machine


def settle(machine: Machine, effect: Effect, outcome: Outcome) -> None:
    step = machine.step_of(effect)
    assert isinstance(step, ActionStep)
    thread = machine.thread(effect.thread) if machine.running else None
    if not effect.is_accepted:
        _performed(machine, effect, step, thread, outcome)
    elif effect.answer is not None:
        del machine.state.effects[effect.key]
    elif effect.phase == "closing" or isinstance(outcome, Confirmed | Withdrawn) or _is_last_error(outcome):
        _ended(machine, effect, step, thread, outcome)
    elif isinstance(outcome, Unsettled) and outcome.reported:
        effect.reported = True


def take_answer(machine: Machine, event: Event) -> None:
    """Only the person asked, or an operator, can answer; only once; and not after the timeout."""
    effect = machine.state.effects.get(str(event.data.get("taskId"))) if event.type == CARD_CLICKED else None
    if not effect or not traits(effect.action).question or effect.unwanted:
        return
    is_early = effect.phase == "performing" and machine.patched("early-answers-count")
    if effect.phase != "watching" and not is_early:
        return
    choice, by = str(event.data.get("choice")), str(event.data.get("employeeId"))
    asked = effect.arguments.get("to", machine.state.trigger.data.get("employeeId"))
    allowed = event.source == "operator" or (event.source == "wecom" and by.lower() == str(asked).lower())
    if not allowed or choice not in map(str, effect.arguments.get("options", ())):
        machine.note(effect, "ignored", message=f"ignored the answer {choice!r} from {by}: {asked} was asked")
        return
    if is_early:
        # The click shows that the card arrived, although WeCom's reply to the call has not.
        settle(machine, effect, Accepted(receipt={}, outstanding=True))
    settle(machine, effect, Confirmed({"choice": choice, "by": by}))
    # The card still shows its buttons.
    effect.phase, effect.answer, effect.thread = "closing", choice, None
    machine.state.effects[effect.key] = effect


def _is_last_error(outcome: Outcome) -> bool:
    """After any other error, the effect is read back again."""
    return isinstance(outcome, Failed) and outcome.kind != "retryable"


def _performed(machine: Machine, effect: Effect, step: ActionStep, thread: Thread | None, outcome: Outcome) -> None:
    if isinstance(outcome, Queued):
        _queued(machine, effect, thread)
        return
    del machine.state.effects[effect.key]
    _track_attempt(machine, effect, step, thread, outcome)
    attempt = {"action": effect.action, "attempt": effect.attempt}
    if not step.traits.http_call:
        attempt["with"] = brief(effect.arguments)
    match outcome:
        case Accepted():
            shown = outcome.result if outcome.summary is None else outcome.summary
            if outcome.reported and outcome.at:
                # The instance may learn only much later that its task was made.
                attempt["at"] = min(outcome.at, machine.now)
            machine.note(effect, "attempt", **attempt, outcome="accepted", result=brief_value(shown))
            effect.phase, effect.accepted_at = "watching", outcome.at or machine.now
            effect.outstanding, effect.reported = outcome.outstanding, outcome.reported
            if outcome.outstanding or (thread and step.waits_for_result and outcome.receipt is not None):
                machine.state.effects[effect.key] = effect
                if effect.unwanted:
                    machine.give_up(effect)
            if thread:
                step.accepted(machine, thread, effect, outcome)
        case Failed():
            machine.note(effect, "attempt", **attempt, outcome="error", error=error_details(outcome))
            if thread:
                step.failed(machine, thread, outcome)
        case NotYet() if thread:
            step.not_yet(machine, thread, outcome)
        case Held() if thread:
            step.held(machine, thread, outcome)
        case Skipped() if thread:
            machine.note(effect, "skipped", action=effect.action, reason=outcome.reason)
            step.not_sent(machine, thread, outcome.reason)
        case Returned() if thread:
            machine.pause_at(thread, "ready")


def _queued(machine: Machine, effect: Effect, thread: Thread | None) -> None:
    was_asked_to_leave = effect.phase == "closing"
    effect.phase, effect.reported = "queued", True
    tracking.track(machine, effect, verdict(Queued(), machine.now))
    if thread:
        machine.pause_at(thread, "acting", "its task to be made and sent")
    if (effect.unwanted or effect.recalled) and not was_asked_to_leave:
        effect.phase = "closing"


def _track_attempt(machine: Machine, effect: Effect, step: ActionStep, thread: Thread | None, outcome: Outcome) -> None:
    if thread is None and not isinstance(outcome, Accepted | Failed):
        judged = Verdict("withdrawn", tracking.why_unwanted(machine))
    elif isinstance(outcome, Returned):
        judged = verdict(Queued(), machine.now)
    elif thread and isinstance(outcome, Failed) and step.tries_again(thread, outcome):
        judged = Verdict("waiting", "retrying", outcome.message)
    else:
        judged = verdict(outcome, machine.now)
    tracking.track(machine, effect, judged, due_at=outcome.until if isinstance(outcome, Held) else None)


def _ended(machine: Machine, effect: Effect, step: ActionStep, thread: Thread | None, outcome: Outcome) -> None:
    del machine.state.effects[effect.key]
    if isinstance(outcome, Withdrawn) and outcome.reason is None:
        outcome = Withdrawn(why_closing(machine, effect))
    if effect.outstanding:
        tracking.track(
            machine,
            effect,
            verdict(Unsettled() if _in_doubt(outcome) and not _is_last_error(outcome) else outcome, machine.now),
        )
    if thread:
        machine.moved_by_time(thread, machine.now)
        thread.due_at = machine.now
    if isinstance(outcome, Confirmed):
        machine.note(effect, "confirmed", action=effect.action, result=brief_value(outcome.result))
        if thread:
            step.confirmed(machine, thread, outcome.result)
        return
    is_opt_out = outcome == Withdrawn(OPT_OUT)
    if isinstance(outcome, Withdrawn):
        machine.note(effect, "withdrawn", action=effect.action, **({"reason": OPT_OUT} if is_opt_out else {}))
    elif isinstance(outcome, Failed):
        machine.note(effect, "error", error=error_details(outcome))
    # Only what surely did not happen may be sent again by a retry, as a new visit.
    if (waiter := machine.thread(effect.thread)) and effect.outstanding and not _in_doubt(outcome):
        waiter.effect_key = None
    if thread:
        machine.waited(thread)
        if isinstance(outcome, Failed) and _is_last_error(outcome):
            machine.fail(thread, outcome, traced=True)
        elif is_opt_out:
            step.not_sent(machine, thread, OPT_OUT)
        else:
            machine.time_out(thread, step, f"not confirmed within {step.timeout}")


def why_closing(machine: Machine, effect: Effect) -> str:
    if effect.unwanted:
        return tracking.why_unwanted(machine)
    step = machine.step_of(effect)
    is_outdated = effect.message and isinstance(step, ActionStep) and effect.message.wording != step.wording
    return "wording" if is_outdated else "timeout"


def _in_doubt(outcome: Outcome) -> bool:
    return isinstance(outcome, Unsettled) or (isinstance(outcome, Failed) and outcome.kind != "permanent")
