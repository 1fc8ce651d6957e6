"""What Temporal's UI and CLI show of an instance."""

from zoneinfo import ZoneInfo

from temporalio import workflow
from temporalio.common import SearchAttributeKey

from genjin.interpreter import Machine
from genjin.jsondata import JsonObject
from genjin.state import Effect
from genjin.times import format_time

_STEP = SearchAttributeKey.for_keyword("GenjinStep")
_OUTCOME = SearchAttributeKey.for_keyword("GenjinOutcome")
_LABEL_BYTES = 380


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
    return label(f"{machine.place(effect)}: {what}" + (f", attempt {effect.attempt}" if counted else ""))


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
    if changed := [key.value_set(value) for key, value in wanted if value and known.get(key) != value]:
        workflow.upsert_search_attributes(changed)
    seen = view(machine)
    lines = [
        f"At {_code(wait['step'])}, waiting for {_code(wait['for'])}" + (f" until {until}" if until else "")
        for wait in seen["waiting"]
        for until in [wait["until"]]
    ]
    ended = f"**{state.status}** at {_code(state.step or 'the start')}: {_code(state.reason or '')}"
    workflow.set_current_details("\n\n".join(lines) if machine.running else ended)


def _code(text: str) -> str:
    """The UI renders Markdown, and a flow's text must stay text."""
    return "`" + " ".join(text.replace("`", "'").split()) + "`"
