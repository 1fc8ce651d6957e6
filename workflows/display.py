"""What Temporal's UI and CLI show of an instance."""

from collections.abc import Iterator
from zoneinfo import ZoneInfo

from temporalio import workflow
from temporalio.api.failure.v1 import ApplicationFailureInfo, Failure
from temporalio.common import SearchAttributeKey
from temporalio.exceptions import ApplicationError, FailureError

from genjin.jsondata import JsonObject
from genjin.machine.interpreter import Machine
from genjin.machine.state import Effect
from genjin.times import format_time, from_ms

_STEP = SearchAttributeKey.for_keyword("GenjinStep")
_OUTCOME = SearchAttributeKey.for_keyword("GenjinOutcome")
_LABEL_BYTES = 380
_STEPS_SHOWN = 20


def label(text: str) -> str:
    return text.encode()[:_LABEL_BYTES].decode(errors="ignore")


def timer_label(machine: Machine) -> str:
    waits = "; ".join(f"{step}: waiting for {what}" for step, what, _ in machine.waiting_for())
    return label(waits or "waiting for a call that is under way")


def errand_label(machine: Machine, kind: str, effect: Effect) -> str:
    """History keeps no input of a local activity, so this is all that says what it was for."""
    trigger, what = machine.state.trigger.data, effect.action
    if machine.definition.job and what == trigger["type"]:
        what = trigger.get("call", what)
    if kind != "perform":
        return label(f"{machine.place(effect)}: {kind.replace('_', ' ')} {what}")
    counted = effect.attempt > 1 or (machine.definition.job and effect.action == trigger["type"])
    named = what if what == effect.step else f"{machine.place(effect)}: {what}"
    return label(f"{named}, attempt {effect.attempt}" if counted else named)


def save_label(machine: Machine) -> str:
    state = machine.state
    where = f"at {state.step or 'the start'}"
    return label(f"save progress {where}" if machine.running else f"{state.status} {where}: {state.reason}")


def view(machine: Machine) -> JsonObject:
    state, flow, zone = machine.state, machine.definition.flow, ZoneInfo(machine.state.zone)
    return {
        "flow": flow.name,
        "version": flow.version,
        "status": state.status,
        "reason": state.reason,
        "step": state.step,
        "waiting": [
            {"step": step, "for": what, "until": format_time(until, zone) if until else None}
            for step, what, until in machine.waiting_for()
        ],
        "ctx": state.ctx,
    }


def show(machine: Machine) -> None:
    state, known = machine.state, workflow.info().typed_search_attributes
    wanted = ((_STEP, state.step), (_OUTCOME, state.status))
    # Most jobs end in their first task, and Temporal's own status then says all that these would, at no cost.
    needless = machine.definition.job and state.status == "completed" and known.get(_OUTCOME) is None
    if not needless and (
        changed := [key.value_set(value) for key, value in wanted if value and known.get(key) != value]
    ):
        workflow.upsert_search_attributes(changed)
    workflow.set_current_details("\n\n".join(_details(machine)))


def _details(machine: Machine) -> Iterator[str]:
    state, void = machine.state, machine.definition.flow.void
    if not machine.running:
        yield f"**{state.status}** at {_code(state.step or 'the start')}: {_code(state.reason or '')}"
    for step, what, until in machine.waiting_for():
        deadline = f" until {from_ms(until, ZoneInfo(state.zone)):%Y-%m-%d %H:%M:%S} ({state.zone})" if until else ""
        yield f"At {_code(step)}, waiting for {_code(what)}{deadline}."
    if reached := list(state.reached):
        earlier = "… → " if len(reached) > _STEPS_SHOWN else ""
        yield f"Steps reached: {earlier}{' → '.join(map(_code, reached[-_STEPS_SHOWN:]))}"
    if machine.running and isinstance(void, list | tuple) and void:
        rules = (" when ".join(filter(None, (" or ".join(rule.on or ()), rule.when))) for rule in void)
        yield f"Void on: {', '.join(map(_code, rules))}"
    yield f"Every condition and attempt: {_code(f'genjin show {workflow.info().workflow_id}')}"


def failure(error: ApplicationError) -> FailureError:
    """Without the stack trace, which is the same for every failed step and would bury the reason."""
    info = ApplicationFailureInfo(type=error.type or "", non_retryable=True)
    return FailureError(error.message, failure=Failure(message=error.message, application_failure_info=info))


def _code(text: str) -> str:
    """The UI renders Markdown, and a flow's text must stay text."""
    return "`" + " ".join(text.replace("`", "'").split()) + "`"
