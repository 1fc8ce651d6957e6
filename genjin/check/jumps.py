"""Checks that ids are unique, every jump's target exists, every step can be reached, and every loop waits."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from genjin.check.flow_set import FlowSet, reachable
from genjin.language.outline import Exit, Outline, OutlineStep, as_name
from genjin.language.problems import Place, suggest
from genjin.language.validation import Finding
from genjin.steps.base import END

_MOST_LOOPS = 20


def check_jumps(outline: Outline, flows: FlowSet) -> Iterator[Finding]:
    seen: set[str] = set()
    for step in outline.steps:
        if step.id in seen:
            yield (*step.place, "id"), f"two steps have the id {step.id}", "give each step an id of its own"
        seen.add(step.id)
    for steps in outline.step_lists:
        by_id = {step.id: step for step in steps}
        unknown_targets: list[str] = []
        for place, target in (jump for step in steps for jump in _written_jumps(step)):
            if target == END or target in by_id:
                continue
            unknown_targets.append(target)
            if target in seen:
                fix = "a jump stays in its own list of steps; in a branch, end ends the branch"
                yield place, f"{target} is in another list of steps", fix
            else:
                yield place, f"there is no step {target}", suggest(target, [*by_id, END])
        if steps and len(by_id) == len(steps):
            # Steps that a broken jump leaves unreachable are not a second mistake.
            if not unknown_targets and all(step.kind for step in steps):
                yield from _unreachable(steps)
            yield from _loops(by_id, flows)


def _written_jumps(step: OutlineStep) -> Iterator[tuple[Place, str]]:
    for place, holder in [(step.place, step.data), *step.cases()]:
        for key in ("next", "onTimeout", "onError"):
            if target := as_name(holder.get(key)):
                yield (*place, key), target


def _unreachable(steps: list[OutlineStep]) -> Iterator[Finding]:
    reached = reachable([steps[0].id], {step.id: [way.target for way in step.exits()] for step in steps})
    for step in steps:
        if step.id not in reached:
            yield (
                step.place,
                f"the step {step.id} is unreachable",
                "point a next, onTimeout or onError at it, or delete it",
            )


def _loops(by_id: dict[str, OutlineStep], flows: FlowSet) -> Iterator[Finding]:
    edges = flows.edges_without_wait(by_id.values())
    order = list(by_id)
    for _ in range(_MOST_LOOPS):
        try:
            TopologicalSorter(edges).prepare()
            return
        except CycleError as error:
            cycle = error.args[1][:0:-1]
        first = cycle.index(min(cycle, key=order.index))
        cycle = [*cycle[first:], *cycle[: first + 1]]
        last, path = by_id[cycle[-2]], " -> ".join(cycle)
        edges[last.id] = [target for target in edges[last.id] if target != cycle[-1]]
        skipped = [
            by_id[name]
            for name, target in pairwise(cycle)
            if flows.surely_waits(by_id[name]) and all(way.kind != "error" for way in _exits_to(by_id[name], target))
        ]
        if skipped:
            message = f"the loop {path} has no wait when {skipped[0].id} is skipped by its when"
            yield (*skipped[0].place, "when"), message, "add a wait that has no when"
        else:
            place = _exits_to(last, cycle[-1])[0].place
            yield place, f"the loop {path} has no wait", "add a delay, until or waitFor on the way round"


def _exits_to(step: OutlineStep, target: str) -> list[Exit]:
    return [way for way in step.exits() if way.target == target]
