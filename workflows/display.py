"""What Temporal's UI and CLI show of an instance."""

from collections.abc import Iterator, Sequence
from typing import Any
from zoneinfo import ZoneInfo

from temporalio import workflow
from temporalio.api.failure.v1 import ApplicationFailureInfo, Failure
from temporalio.common import SearchAttributeKey, SearchAttributeUpdate
from temporalio.exceptions import FailureError

from genjin.events import Event
from genjin.jsondata import JsonObject
from genjin.language.definition import Definition
from genjin.machine.interpreter import Machine
from genjin.machine.payloads import EffectRequest
from genjin.times import format_time, from_ms

WORKSPACE = SearchAttributeKey.for_keyword("GenjinWorkspace")
FLOW = SearchAttributeKey.for_keyword("GenjinFlow")
VERSION = SearchAttributeKey.for_int("GenjinVersion")
CUSTOMER = SearchAttributeKey.for_keyword("GenjinCustomer")
STEP = SearchAttributeKey.for_keyword("GenjinStep")
STEPS = SearchAttributeKey.for_keyword_list("GenjinSteps")
OUTCOME = SearchAttributeKey.for_keyword("GenjinOutcome")
SEARCH_ATTRIBUTES: tuple[SearchAttributeKey[Any], ...] = (WORKSPACE, FLOW, VERSION, CUSTOMER, STEP, STEPS, OUTCOME)

_LABEL_BYTES = 380
_MOST_STEPS_SHOWN = 20
_MOST_SIGNALS_SHOWN = 5
_LONGEST_TEXT_SHOWN = 100
# A search attribute holds 2 KB.
_STEPS_BYTES = 1800


def searchable(text: str) -> str:
    """PostgreSQL, which may hold Temporal's search index, refuses text with a NUL in it."""
    return text.replace("\0", "\ufffd")


def summary(definition: Definition, trigger: Event) -> str:
    flow = definition.flow
    if definition.job:
        return _code(trigger.data.get("call", flow.name))
    return f"{_code((flow.title or flow.name)[:100])} v{flow.version}"


def timer_label(machine: Machine) -> str:
    waits = "; ".join(f"{step}: waiting for {what}" for step, what, _ in machine.waiting_for())
    return _label(waits or "waiting for a call that is under way")


def effect_label(machine: Machine, request: EffectRequest) -> str:
    """History keeps no input of a local activity, so this is all that says what it was for."""
    trigger, effect = machine.state.trigger.data, request.effect
    is_the_job = machine.definition.job and effect.action == trigger["type"]
    what = trigger.get("call", effect.action) if is_the_job else effect.action
    if request.kind != "perform":
        return _label(f"{machine.place(effect)}: {request.kind.replace('_', ' ')} {what}")
    named = what if what == effect.step else f"{machine.place(effect)}: {what}"
    return _label(f"{named}, attempt {effect.attempt}" if effect.attempt > 1 or is_the_job else named)


def save_label(machine: Machine) -> str:
    state = machine.state
    where = f"at {state.step or 'the start'}"
    return _label(f"save progress {where}" if machine.running else f"{state.status} {where}: {state.reason}")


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


def update_search_attributes(machine: Machine, *, launch_format: int, counted_elsewhere: bool) -> None:
    """`counted_elsewhere` is for a reset of a run that had ended: its outcome is already on that run."""
    state, known = machine.state, workflow.info().typed_search_attributes
    # Most jobs end in their first task, and Temporal's own status then says all that these would, at no cost.
    if machine.definition.job and state.status == "completed" and known.get(OUTCOME) is None:
        return
    wanted: list[tuple[SearchAttributeKey[Any], Any]] = [
        (STEP, state.step and searchable(state.step)),
        (OUTCOME, "reset" if counted_elsewhere else state.status),
    ]
    if launch_format > 1:
        wanted.append((STEPS, _fitting([searchable(place) for place in machine.steps_at()])))
    if state.upgrades:
        wanted.append((VERSION, machine.definition.flow.version))
    changed: list[SearchAttributeUpdate[Any]] = [
        key.value_set(value) for key, value in wanted if value and known.get(key) != value
    ]
    if changed:
        workflow.upsert_search_attributes(changed)


def update_details(machine: Machine, ignored_signals: Sequence[str]) -> None:
    ignored = (f"Ignored {_code(signal)}." for signal in ignored_signals[-_MOST_SIGNALS_SHOWN:])
    workflow.set_current_details("\n\n".join([*_details(machine), *ignored]))


def failure(message: str) -> FailureError:
    """Without the stack trace, which is the same for every failed step and would bury the reason."""
    info = ApplicationFailureInfo(type="Failed", non_retryable=True)
    return FailureError(message, failure=Failure(message=message, application_failure_info=info))


def _details(machine: Machine) -> Iterator[str]:
    state, flow = machine.state, machine.definition.flow
    # Temporal gives a run that continues another no Summary, so the title is here as well.
    yield summary(machine.definition, state.trigger)
    if not machine.running:
        yield f"**{state.status}** at {_code(state.step or 'the start')}: {_code(state.reason or '')}"
    for step, what, until in machine.waiting_for():
        deadline = f" until {from_ms(until, ZoneInfo(state.zone)):%Y-%m-%d %H:%M:%S} ({state.zone})" if until else ""
        yield f"At {_code(step)}, waiting for {_code(what)}{deadline}."
    for message in state.messages.values():
        text = message.text[:_LONGEST_TEXT_SHOWN] + ("…" if len(message.text) > _LONGEST_TEXT_SHOWN else "")
        said = f" {_code(text)}" if text.strip() else ""
        # An instance in a batch is not woken when its task is made.
        is_in_a_batch = message.reason == "gathering"
        why = "its task is being made, or waits for the employee" if is_in_a_batch else message.explanation()
        yield f"Message {_code(message.step)}{said}: **{message.status}**, {_code(why[:200])}."
    if reached := list(state.reached.items()):
        steps = [_code(step) + (f" ({times} times)" if times > 1 else "") for step, times in reached]
        others = f", and {len(steps) - _MOST_STEPS_SHOWN} others" if len(steps) > _MOST_STEPS_SHOWN else ""
        yield f"Steps entered so far: {', '.join(steps[-_MOST_STEPS_SHOWN:])}{others}"
    if machine.running and flow.void_rules:
        rules = (" when ".join(filter(None, (" or ".join(rule.on or ()), rule.when))) for rule in flow.void_rules)
        yield f"Void on: {', '.join(map(_code, rules))}"
    yield f"Every condition and attempt: {_code(f'genjin show {workflow.info().workflow_id}')}"


def _fitting(places: list[str]) -> list[str]:
    while sum(len(place.encode()) + 3 for place in places) > _STEPS_BYTES:
        places.pop()
    return places


def _label(text: str) -> str:
    return text.encode()[:_LABEL_BYTES].decode(errors="ignore")


def _code(text: str) -> str:
    """The UI renders Markdown and HTML, and a flow's text must stay text."""
    return "`" + " ".join(text.replace("`", "'").split()) + "`"
