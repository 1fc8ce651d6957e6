"""Whether each `call` fits the flow that it names, and whether a flow is small enough with all that it calls."""

from collections.abc import Iterator

from genjin import limits
from genjin.check.expressions import declared_names, read_names
from genjin.check.flow_set import FlowSet
from genjin.check.rules import never_matches
from genjin.jsondata import to_bytes
from genjin.language.outline import Outline, OutlineStep, as_map
from genjin.language.problems import suggest
from genjin.language.validation import Finding


def names_passed_to(outline: Outline, flows: FlowSet) -> set[str]:
    calls = (step for caller in flows.flows.values() for step, name in caller.calls() if name == outline.name)
    return {key for step in calls for key in as_map(step.data.get("with"))}


def check_calls(outline: Outline, flows: FlowSet) -> Iterator[Finding]:
    for step, name in outline.calls():
        place = (*step.place, "call")
        if name not in flows.flows:
            callable_flows = [each for each, flow in flows.flows.items() if not flow.has_trigger]
            yield place, f"there is no flow {name}", suggest(name, callable_flows, "publish it with this one")
            continue
        reached = flows.with_called(name)
        if any(called.name == outline.name for called in reached):
            yield place, f"calling {name} leads back to {outline.name}", "calls cannot form a cycle: loop with next"
            continue
        yield from _check_call(step, flows.flows[name])
        for called in reached:
            for message, fix in _rules_that_never_match(called, outline):
                yield place, f"in {called.name}, {message}", fix


def check_total_size(outline: Outline, flows: FlowSet) -> Iterator[Finding]:
    if not outline.has_trigger:
        return
    if sum(len(to_bytes(each.data)) for each in flows.with_called(outline.name)) > limits.DEFINITION_BYTES:
        limit = limits.describe_size(limits.DEFINITION_BYTES)
        message = f"with the flows that it calls, {outline.name} is over the limit of {limit}"
        yield ("flow",), message, "shorten them, or give a part a trigger of its own and start it with emit"


def _check_call(step: OutlineStep, called: Outline) -> Iterator[Finding]:
    if called.has_trigger:
        yield (*step.place, "call"), f"{called.name} has a trigger, so it cannot be called", "start it with emit"
    elif called.steps:
        accepted = sorted({*declared_names(called), *read_names(called)})
        for name in as_map(step.data.get("with")):
            if name not in accepted:
                fix = suggest(name, accepted, f"declare it in the context of {called.name}")
                yield (*step.place, "with", name), f"{called.name} has no ctx.{name}", fix


def _rules_that_never_match(called: Outline, caller: Outline) -> Iterator[tuple[str, str | None]]:
    """A called flow's rules match on its caller's key. Those that fail under any key are reported in its own file."""
    for _, rule in called.rules():
        under_any_key = list(never_matches(rule, {}))
        yield from (mistake for mistake in never_matches(rule, caller.trigger) if mistake not in under_any_key)
