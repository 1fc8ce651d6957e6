"""Compares what two sets of flows do with the same recorded events, to find who would notice the difference."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from genjin.actions.catalog import traits
from genjin.events import Event, key_text
from genjin.jsondata import JsonObject, to_text
from genjin.language.definition import Definition, Flow
from genjin.machine.outcomes import Accepted
from genjin.routing import Refusal
from genjin.simulator.coverage import UntriedSteps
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
_sorted_json = json.JSONEncoder(sort_keys=True).encode

AcceptedAction = tuple[str, int, str, str, JsonObject]
"""An accepted action: its instance, time, step, action and arguments."""


@dataclass(slots=True)
class InstanceSummary:
    """What one instance did over all its entries. Only hashes are kept, since its messages may be many and long."""

    customer: str | None
    wording: int = 0
    timing: int = 0
    actions: int = 0


@dataclass(slots=True)
class SideObserver(Observer):
    """Adds up what happens on one side of a backtest: the live flows, or the flows with the draft in place."""

    keep: Callable[[AcceptedAction], None] | None
    untried: UntriedSteps
    instances: dict[str, InstanceSummary] = field(default_factory=dict)
    entries: int = 0
    messages: int = 0
    ends: Counter[str] = field(default_factory=Counter)
    refusals: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    assumed: dict[tuple[str, str], str] = field(default_factory=dict)
    """For each step whose result matters, what the simulation assumed that result to be."""

    def started(self, entry: Entry) -> None:
        self.entries += 1
        self.instances.setdefault(
            entry.id, InstanceSummary(key_text(entry.machine.state.trigger.data.get("customerId")))
        )

    def refused(self, at: int, event: Event, refusal: Refusal) -> None:
        self.refusals[refusal.reason] += 1
        if refusal.reason == "error":
            self._count_error(f"{refusal.flow}, trigger: {refusal.detail}")

    def attempted(self, entry: Entry, attempt: Attempt) -> None:
        if not isinstance(attempt.outcome, Accepted):
            return
        summary, what = self.instances[entry.id], _stable_hash(attempt.action, attempt.arguments)
        if traits(attempt.action).customer_message:
            self.messages += 1
            summary.wording = hash((summary.wording, what))
            summary.timing = hash((summary.timing, attempt.at))
        else:
            summary.actions = hash((summary.actions, what, attempt.at))
        self.untried.note_performed(attempt.effect.flow, attempt.effect.step)
        if self.keep:
            self.keep((entry.id, attempt.at, attempt.step, attempt.action, attempt.arguments))
        if (place := (attempt.effect.flow, attempt.effect.step)) not in self.assumed:
            self.assumed[place] = _assumption(entry.machine.step_of(attempt.effect), attempt)

    def rested(self, entry: Entry, trace: list[JsonObject]) -> None:
        self.untried.note_progress(entry, trace)
        state = entry.machine.state
        if entry.machine.finished:
            self.ends[state.status] += 1
            if state.status == "failed":
                self._count_error(f"{entry.definition.flow.name}, step {state.step}: {state.reason}")

    @property
    def everything_failed(self) -> bool:
        """Whether there were failures, and no instance without one."""
        return bool(self.errors) and self.ends["failed"] == self.entries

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


def affected_flows(
    before: Mapping[str, Flow], after: Mapping[str, Flow], changed: set[str], *, capped: bool
) -> set[str]:
    """The flows that the change can touch: its callers, their exclusion groups and, under a cap, all the others."""
    definitions = [Definition.of(flow, flows) for flows in (before, after) for flow in flows.values() if flow.trigger]
    names = {each.flow.name for each in definitions if capped or changed & each.flows.keys()}
    groups = {each.flow.exclusive.group for each in definitions if each.flow.exclusive and each.flow.name in names}
    return names | {
        each.flow.name for each in definitions if each.flow.exclusive and each.flow.exclusive.group in groups
    }


def differences(live: Mapping[str, InstanceSummary], draft: Mapping[str, InstanceSummary]) -> dict[str, list[str]]:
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


def actions_by_instance(
    instances: Iterable[str], accepted: Iterable[AcceptedAction]
) -> dict[str, list[AcceptedAction]]:
    found: dict[str, list[AcceptedAction]] = {instance: [] for instance in instances}
    for action in accepted if found else ():
        if action[0] in found:
            found[action[0]].append(action)
    return found


def _stable_hash(action: str, arguments: JsonObject) -> int:
    """`hash` of a text differs between processes. The order in which an author wrote `with` makes no difference."""
    return int.from_bytes(hashlib.blake2b(_sorted_json([action, arguments]).encode(), digest_size=7).digest())


def _assumption(step: Step, attempt: Attempt) -> str:
    assert isinstance(step, ActionStep)
    result = usual_result(attempt.action, attempt.arguments)
    if traits(attempt.action).question:
        return f"was answered {result['choice']!r} at once"
    parts = [f"returned {to_text(result)}, saved as ctx.{step.save_as}"] if step.save_as else []
    if step.waits_for_result:
        parts.append("was confirmed at once, and never timed out")
    return " and ".join(parts)
