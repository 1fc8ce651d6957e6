"""Gives a message that waits for the employee the words of the version that its instance was upgraded to."""

from dataclasses import replace
from typing import TYPE_CHECKING

from genjin.errors import ExpressionError
from genjin.machine import tracking
from genjin.machine.messages import Verdict
from genjin.machine.outcomes import Failed
from genjin.machine.state import Effect, MessageFacts
from genjin.machine.threads import error_details
from genjin.machine.trace import brief
from genjin.steps.action import ActionStep

if TYPE_CHECKING:
    from genjin.machine.interpreter import Machine


def reword(machine: Machine, effect: Effect) -> None:
    """The task is replaced outside the workflow, with the arguments that are saved here."""
    step = machine.step_of(effect)
    assert isinstance(step, ActionStep)
    # An effect of format 1 did not note what it was made from.
    facts = effect.message or MessageFacts(
        due_at=effect.accepted_at, batched=False, wording="", context={}, step_waits=False
    )
    if not step.traits.customer_message or not effect.outstanding or facts.wording == step.wording:
        return
    scope = machine.scope(machine.thread(effect.thread))
    try:
        arguments = step.render(replace(scope, ctx=scope.ctx | facts.context), machine.state.trigger)
    except ExpressionError as error:
        machine.note(effect, "error", error=error_details(Failed("permanent", "expression", str(error))))
        effect.phase = "closing"
        return
    effect.message = replace(facts, wording=step.wording)
    if arguments != effect.arguments:
        effect.arguments = arguments
        machine.note(effect, "reworded", action=effect.action, **{"with": brief(arguments)})
        tracking.track(machine, effect, Verdict("waiting", "employee"))
