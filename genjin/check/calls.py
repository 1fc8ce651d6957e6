"""Whether each `call` fits the flow that it names."""

from collections.abc import Iterable, Iterator, Mapping

from genjin.check.expressions import declared_names, read_names
from genjin.check.jumps import reachable
from genjin.check.rules import never_matches
from genjin.language.outline import Outline, OutlineStep, as_map
from genjin.language.problems import suggest
from genjin.language.validation import Finding


def names_passed_to(outline: Outline, known: Mapping[str, Outline]) -> set[str]:
    calls = (step for caller in known.values() for step, name in caller.calls() if name == outline.name)
    return {key for step in calls for key in as_map(step.data.get("with"))}


def check_calls(outline: Outline, known: Mapping[str, Outline]) -> Iterator[Finding]:
    edges = _call_edges(known) if outline.calls() else {}
    for step, name in outline.calls():
        place = (*step.place, "call")
        if name not in known:
            callable_flows = [each for each, flow in known.items() if not flow.has_trigger]
            yield place, f"there is no flow {name}", suggest(name, callable_flows, "publish it with this one")
            continue
        reached = reachable([name], edges)
        if outline.name in reached:
            yield place, f"calling {name} leads back to {outline.name}", "calls cannot form a cycle: loop with next"
            continue
        yield from _misfits(step, known[name])
        for called in sorted(reached & known.keys()):
            for message, fix in _dead_rules(known[called], outline):
                yield place, f"in {called}, {message}", fix


def check_callers(outline: Outline, unchanged: Iterable[Outline], known: Mapping[str, Outline]) -> Iterator[Finding]:
    """The published flows that would start calling this version."""
    edges = _call_edges(known)
    for caller in unchanged:
        found = [each[1] for step, name in caller.calls() if name == outline.name for each in _misfits(step, outline)]
        if outline.name in reachable(edges.get(caller.name, ()), edges):
            found += [message for message, _ in _dead_rules(outline, caller)]
        for message in found:
            yield (
                ("flow",),
                f"{caller.name} calls this flow, and would no longer fit ({message})",
                "change both together",
            )


def _call_edges(known: Mapping[str, Outline]) -> dict[str, list[str]]:
    return {name: [called for _, called in flow.calls()] for name, flow in known.items()}


def _misfits(step: OutlineStep, called: Outline) -> Iterator[Finding]:
    if called.has_trigger:
        yield (*step.place, "call"), f"{called.name} has a trigger, so it cannot be called", "start it with emit"
    elif called.steps:
        declared, read = declared_names(called), read_names(called)
        taken = sorted({*declared, *read})
        for name in as_map(step.data.get("with")):
            if name not in taken:
                fix = suggest(name, taken, f"declare it in the context of {called.name}")
                yield (*step.place, "with", name), f"{called.name} has no ctx.{name}", fix


def _dead_rules(called: Outline, caller: Outline) -> Iterator[tuple[str, str | None]]:
    """A called flow's rules match on its caller's key."""
    for _, rule in called.rules():
        alone = list(never_matches(rule, {}))
        yield from (mistake for mistake in never_matches(rule, caller.trigger) if mistake not in alone)
