"""A flow's steps, rules and jumps, read from its plain JSON.

It forgives any mistake in that JSON, so that the checker can go on past a step that the model refuses.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from genjin.jsondata import JsonObject
from genjin.language.problems import Place
from genjin.language.rules import with_what_a_schedule_implies
from genjin.steps.base import END
from genjin.steps.parallel import kind_of

ExitKind = Literal["next", "skip", "case", "timeout", "error"]


def as_map(value: Any) -> JsonObject:
    return value if isinstance(value, dict) else {}


def as_name(value: Any) -> str | None:
    """The value as text, or None. A number counts, since the model reads one as text too."""
    return str(value) if isinstance(value, str | int | float) and not isinstance(value, bool) else None


def as_names(value: Any) -> list[str]:
    return [name for item in (value if isinstance(value, list) else [value]) if (name := as_name(item))]


def maps_in(value: Any, place: Place) -> Iterator[tuple[Place, JsonObject]]:
    for number, item in enumerate(value if isinstance(value, list) else ()):
        if isinstance(item, dict):
            yield (*place, number), item


def leaves(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Each scalar, empty list and empty map inside `value`, with its place."""
    if isinstance(value, dict | list) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*place, key))
    else:
        yield place, value


@dataclass(frozen=True, slots=True, kw_only=True)
class Exit:
    kind: ExitKind
    target: str
    place: Place
    case: JsonObject = field(default_factory=dict)


@dataclass(slots=True, kw_only=True)
class OutlineStep:
    id: str
    kind: str | None
    data: JsonObject
    place: Place
    below: str = END
    """The id of the step that is written after this one."""
    branches: dict[str, list[OutlineStep]] = field(default_factory=dict)

    @property
    def following(self) -> str:
        return as_name(self.data.get("next")) or self.below

    def cases(self) -> list[tuple[Place, JsonObject]]:
        if self.kind in ("switch", "split", "waitFor"):
            return list(maps_in(self.data[self.kind], (*self.place, self.kind)))
        return []

    def exits(self) -> list[Exit]:
        """Every way in which the step can be left."""
        own_next = (*self.place, "next")
        found = [
            Exit(kind="case", target=as_name(case.get("next")) or self.following, place=(*at, "next"), case=case)
            for at, case in self.cases()
        ]
        if not found or (self.kind == "switch" and found[-1].case.get("when") is not None):
            found.append(Exit(kind="next", target=self.following, place=own_next))
        if self.data.get("when") is not None:
            found.append(Exit(kind="skip", target=self.following, place=own_next))
        if target := as_name(self.data.get("onTimeout")):
            found.append(Exit(kind="timeout", target=target, place=(*self.place, "onTimeout")))
        if target := as_name(self.data.get("onError")):
            found.append(Exit(kind="error", target=target, place=(*self.place, "onError")))
        return found


class Outline:
    def __init__(self, data: JsonObject) -> None:
        self.data = data
        self.name = as_name(data.get("flow")) or ""
        self.trigger = as_map(with_what_a_schedule_implies(data.get("trigger")))
        self.has_trigger = data.get("trigger") is not None
        self.step_lists: list[list[OutlineStep]] = []
        self.main = self._read_steps(data.get("steps"), ("steps",))
        self.steps = [step for steps in self.step_lists for step in steps]

    def of_kind(self, kind: str) -> list[OutlineStep]:
        return [step for step in self.steps if step.kind == kind]

    def calls(self) -> list[tuple[OutlineStep, str]]:
        return [(step, name) for step in self.of_kind("call") if (name := as_name(step.data["call"]))]

    def rules(self) -> Iterator[tuple[Place, JsonObject]]:
        """The rules of `listen`, of `void` and of each `waitFor`."""
        yield from maps_in(self.data.get("listen"), ("listen",))
        yield from maps_in(self.data.get("void"), ("void",))
        for step in self.of_kind("waitFor"):
            yield from step.cases()

    def goal(self) -> list[tuple[Place, JsonObject]]:
        """The goal, if there is one. Events reach it as they reach a rule."""
        return [(("goal",), goal)] if (goal := as_map(self.data.get("goal"))) else []

    def _read_steps(self, given: Any, place: Place) -> list[OutlineStep]:
        steps: list[OutlineStep] = []
        self.step_lists.append(steps)
        for number, item in enumerate(given if isinstance(given, list) else ()):
            at, data = (*place, number), as_map(item)
            step = OutlineStep(id=as_name(data.get("id")) or str(at), kind=kind_of(data), data=data, place=at)
            for name, branch in as_map(data.get("parallel")).items():
                step.branches[name] = self._read_steps(branch, (*at, "parallel", name))
            if steps:
                steps[-1].below = step.id
            steps.append(step)
        return steps
