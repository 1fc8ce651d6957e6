"""Recorded events through two sets of flows, and who would notice the difference."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from genjin.actions.catalog import traits
from genjin.events import Event, key_text
from genjin.jsondata import JsonObject, to_text
from genjin.language.definition import Definition, Flow
from genjin.machine.outcomes import Accepted
from genjin.routing import Refusal
from genjin.simulator.entry import Entry
from genjin.simulator.observer import Attempt, Observer
from genjin.simulator.usual_results import usual_result
from genjin.steps.action import ActionStep
from genjin.steps.base import Step

CHANGES = {
    "enters": "would newly enter",
    "leftOut": "would no longer enter",
    "messages": "would get different messages",
    "timing": "would get the same messages at other times",
    "actions": "would get the same messages, but other actions differ",
}

_MOST_REASONS = 100

Deed = tuple[str, int, str, str, JsonObject]
"""An accepted action: its instance, time, step, action and arguments."""


@dataclass(slots=True)
class Footprint:
    """What one instance did over all its entries, as running hashes, since its messages may be many and long."""

    customer: str | None
    wording: int = 0
    timing: int = 0
    actions: int = 0


@dataclass(slots=True)
class Tally(Observer):
    keep: Callable[[Deed], None]
    footprints: dict[str, Footprint] = field(default_factory=dict)
    entries: int = 0
    messages: int = 0
    ends: Counter[str] = field(default_factory=Counter)
    refusals: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    assumed: dict[tuple[str, str], str] = field(default_factory=dict)
    """What was taken for the result of each step whose result matters."""

    def started(self, entry: Entry) -> None:
        self.entries += 1
        self.footprints.setdefault(entry.id, Footprint(key_text(entry.machine.state.trigger.data.get("customerId"))))

    def refused(self, at: int, event: Event, refusal: Refusal) -> None:
        self.refusals[refusal.reason] += 1
        if refusal.reason == "error":
            self._count_error(f"{refusal.flow}, trigger: {refusal.detail}")

    def attempted(self, entry: Entry, attempt: Attempt) -> None:
        if not isinstance(attempt.outcome, Accepted):
            return
        footprint, what = self.footprints[entry.id], (attempt.action, _canonical(attempt.arguments))
        if traits(attempt.action).customer_message:
            self.messages += 1
            footprint.wording = hash((footprint.wording, what))
            footprint.timing = hash((footprint.timing, attempt.at))
        else:
            footprint.actions = hash((footprint.actions, what, attempt.at))
        self.keep((entry.id, attempt.at, attempt.step, attempt.action, attempt.arguments))
        if (place := (attempt.effect.flow, attempt.effect.step)) not in self.assumed:
            self.assumed[place] = _assumption(entry.machine.step_of(attempt.effect), attempt)

    def rested(self, entry: Entry, trace: list[JsonObject]) -> None:
        state = entry.machine.state
        if entry.machine.finished:
            self.ends[state.status] += 1
            if state.status == "failed":
                self._count_error(f"{entry.definition.flow.name}, step {state.step}: {state.reason}")

    def totals(self) -> JsonObject:
        running = self.entries - self.ends.total()
        return {
            "entries": self.entries,
            "messages": self.messages,
            "statuses": dict(self.ends) | ({"running": running} if running else {}),
            "notStarted": dict(self.refusals),
            "errors": [{"count": count, "error": error} for error, count in self.errors.most_common(5)],
        }

    def _count_error(self, error: str) -> None:
        if error in self.errors or len(self.errors) < _MOST_REASONS:
            self.errors[error] += 1


def concerned(before: Mapping[str, Flow], after: Mapping[str, Flow], changed: set[str], *, capped: bool) -> set[str]:
    """The flows that the change can touch: its callers, their exclusion groups and, under a cap, all the others."""
    definitions = [Definition.of(flow, flows) for flows in (before, after) for flow in flows.values() if flow.trigger]
    names = {each.flow.name for each in definitions if capped or changed & each.flows.keys()}
    groups = {each.flow.exclusive.group for each in definitions if each.flow.exclusive and each.flow.name in names}
    return names | {
        each.flow.name for each in definitions if each.flow.exclusive and each.flow.exclusive.group in groups
    }


def differences(live: Mapping[str, Footprint], draft: Mapping[str, Footprint]) -> dict[str, list[str]]:
    """The instances under each of `CHANGES`. One that differs in several ways is under the first."""
    found: dict[str, list[str]] = {kind: [] for kind in CHANGES}
    found["leftOut"] = [instance for instance in live if instance not in draft]
    for instance, new in draft.items():
        if (old := live.get(instance)) is None:
            found["enters"].append(instance)
        elif old.wording != new.wording:
            found["messages"].append(instance)
        elif old.timing != new.timing:
            found["timing"].append(instance)
        elif old.actions != new.actions:
            found["actions"].append(instance)
    return found


def deeds_of(instances: Iterable[str], deeds: Iterable[Deed]) -> dict[str, list[Deed]]:
    found: dict[str, list[Deed]] = {instance: [] for instance in instances}
    for deed in deeds if found else ():
        if deed[0] in found:
            found[deed[0]].append(deed)
    return found


def _canonical(value: object) -> str:
    """The order in which an author wrote `with` makes no difference to a customer."""
    if isinstance(value, dict):
        return repr(sorted((name, _canonical(item)) for name, item in value.items()))
    return repr([_canonical(item) for item in value] if isinstance(value, list) else value)


def _assumption(step: Step, attempt: Attempt) -> str:
    assert isinstance(step, ActionStep)
    result = usual_result(attempt.action, attempt.arguments)
    if traits(attempt.action).question:
        return f"was answered {result['choice']!r} at once"
    parts = [f"returned {to_text(result)}, saved as ctx.{step.save_as}"] if step.save_as else []
    if step.waits_for_result:
        parts.append("was confirmed at once, and never timed out")
    return " and ".join(parts)
