"""Ids and jumps: every target exists, every step can be reached, and every loop waits."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from genjin.actions.catalog import traits
from genjin.durations import parse_duration
from genjin.errors import InvalidInput
from genjin.language.outline import Exit, Outline, OutlineStep, as_name
from genjin.language.problems import Place, suggest
from genjin.language.validation import Finding
from genjin.steps.base import END

_MOST_LOOPS = 20


def check_jumps(outline: Outline, known: Mapping[str, Outline]) -> Iterator[Finding]:
    seen: set[str] = set()
    for step in outline.steps:
        if step.id in seen:
            yield (*step.place, "id"), f"two steps have the id {step.id}", "give each step an id of its own"
        seen.add(step.id)
    waits = _Waits(known)
    for steps in outline.step_lists:
        by_id = {step.id: step for step in steps}
        meant: list[str] = []
        for place, target in (jump for step in steps for jump in _written_jumps(step)):
            if target == END or target in by_id:
                continue
            meant.append(target)
            if target in seen:
                fix = "a jump stays in its own list of steps; in a branch, end ends the branch"
                yield place, f"{target} is in another list of steps", fix
            else:
                yield place, f"there is no step {target}", suggest(target, [*by_id, END])
        if steps and len(by_id) == len(steps):
            # Where a jump is broken, what it cuts off is no further mistake.
            if not meant and all(step.kind for step in steps):
                yield from _unreachable(steps)
            yield from _loops(by_id, waits)


def _written_jumps(step: OutlineStep) -> Iterator[tuple[Place, str]]:
    for place, holder in [(step.place, step.data), *step.cases()]:
        for key in ("next", "onTimeout", "onError"):
            if target := as_name(holder.get(key)):
                yield (*place, key), target


def reachable(starts: Iterable[str], edges: Mapping[str, list[str]]) -> set[str]:
    pending = list(starts)
    found = set(pending)
    while pending:
        new = set(edges.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


def _unreachable(steps: list[OutlineStep]) -> Iterator[Finding]:
    reached = reachable([steps[0].id], {step.id: [way.target for way in step.exits()] for step in steps})
    for step in steps:
        if step.id not in reached:
            yield (
                step.place,
                f"the step {step.id} is unreachable",
                "point a next, onTimeout or onError at it, or delete it",
            )


def _loops(by_id: dict[str, OutlineStep], waits: "_Waits") -> Iterator[Finding]:
    edges = waits.instant_edges(by_id.values())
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
            if waits.step_waits(by_id[name]) and all(way.kind != "error" for way in _ways(by_id[name], target))
        ]
        if skipped:
            message = f"the loop {path} has no wait when {skipped[0].id} is skipped by its when"
            yield (*skipped[0].place, "when"), message, "add a wait that has no when"
        else:
            place = _ways(last, cycle[-1])[0].place
            yield place, f"the loop {path} has no wait", "add a delay, until or waitFor on the way round"


def _ways(step: OutlineStep, target: str) -> list[Exit]:
    return [way for way in step.exits() if way.target == target]


class _Waits:
    def __init__(self, known: Mapping[str, Outline]) -> None:
        self._known = known
        self._answers: dict[int, bool] = {}

    def instant_edges(self, steps: Iterable[OutlineStep]) -> dict[str, list[str]]:
        return {step.id: [way.target for way in step.exits() if self._is_instant(step, way)] for step in steps}

    def step_waits(self, step: OutlineStep) -> bool:
        """Whether it waits if it runs and succeeds. What cannot be read is taken to, having its own message."""
        match step.kind:
            case "delay":
                with suppress(InvalidInput):
                    return parse_duration(str(step.data["delay"])) > 0
            case "action":
                return step.data.get("await") == "confirmed" or traits(str(step.data["action"])).question
            case "set" | "switch" | "split":
                return False
            case "parallel":
                each = map(self._list_waits, step.branches.values())
                return all(each) if step.data.get("join") == "any" else any(each)
            case "call" if called := self._known.get(str(step.data["call"])):
                return self._list_waits(called.main)
        return True

    def _is_instant(self, step: OutlineStep, way: Exit) -> bool:
        return way.kind in ("skip", "error") or (way.kind != "timeout" and not self.step_waits(step))

    def _list_waits(self, steps: list[OutlineStep]) -> bool:
        if id(steps) not in self._answers:
            # Answered first, in case flows call each other in a circle.
            self._answers[id(steps)] = True
            self._answers[id(steps)] = END not in reachable([step.id for step in steps[:1]], self.instant_edges(steps))
        return self._answers[id(steps)]
