"""Finds flows that would start each other for ever, through `emit` steps that no delay comes before."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from genjin.actions.internal import EMIT
from genjin.check.flow_set import FlowSet
from genjin.durations import parse_duration
from genjin.errors import InvalidInput
from genjin.expressions.inserts import sole_insert, split
from genjin.expressions.syntax import parse
from genjin.language.outline import Outline, OutlineStep, as_map, as_name, as_names
from genjin.language.validation import Finding


def check_emit_cycles(outline: Outline, flows: FlowSet) -> Iterator[Finding]:
    # For each flow that this one leads to: the chain of flows up to it, and the emit step with which the chain begins.
    pending: list[tuple[Outline, list[str], OutlineStep | None]] = [(outline, [outline.name], None)]
    seen = set()
    for flow, chain, first_emit in pending if outline.has_trigger else ():
        for emit in _emits_without_delay(flow, flows):
            for started in _started_by(emit, flows):
                if started.name == outline.name:
                    step = first_emit or emit
                    place = step.place if any(step is own for own in outline.steps) else ("trigger",)
                    message = f"the flows {' -> '.join([*chain, outline.name])} would start each other with no delay"
                    yield place, message, "add a delay before an emit, or write reenter: never or a duration"
                    return
                if started.name not in seen:
                    seen.add(started.name)
                    pending.append((started, [*chain, started.name], first_emit or emit))


def _emits_without_delay(flow: Outline, flows: FlowSet) -> Iterator[OutlineStep]:
    """Those in its branches and called flows count too."""
    pending, seen = [flow.main], set()
    for steps in pending:
        if id(steps) in seen:
            continue
        seen.add(id(steps))
        reached = flows.reached_without_wait(steps)
        for step in (step for step in steps if step.id in reached):
            pending += flows.lists_inside(step)
            if step.kind == "action" and step.data["action"] == EMIT.name:
                yield step


def _started_by(emit: OutlineStep, flows: FlowSet) -> Iterator[Outline]:
    """The flows that the event can start again and again. A type that is an insert is known only at run time."""
    given = as_map(emit.data.get("with"))
    for flow in () if given.get("queue") else flows.triggered_by(as_name(given.get("type"))):
        if not (_bars_reentry(flow) and _repeats_a_key(given.get("data"), flow)):
            yield flow


def _bars_reentry(flow: Outline) -> bool:
    reenter = str(flow.trigger.get("reenter"))
    with suppress(InvalidInput):
        return parse_duration(reenter) > 0
    return reenter != "afterEnd"


def _repeats_a_key(data: Any, flow: Outline) -> bool:
    """Whether the key's values are fixed or copied from the trigger, so that no round makes a new key."""
    values = (
        [data.get(name) for name in as_names(flow.trigger.get("instanceKey"))] if isinstance(data, dict) else [data]
    )
    return all(map(_is_fixed_or_copied, values))


def _is_fixed_or_copied(value: Any) -> bool:
    with suppress(InvalidInput):
        if len(parts := split(as_name(value) or "")) > 1:
            source = sole_insert(parts)
            return source is not None and parse(source).is_path and parse(source).paths[0][0] not in ("ctx", "event")
    return True
