"""Which of a draft's changed steps a backtest has tried. One that it has not tried can hide any difference."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from genjin.jsondata import JsonObject
from genjin.language.definition import Flow
from genjin.language.diff import diff_flows
from genjin.simulator.entry import Entry
from genjin.steps.action import ActionStep

# A change to one of these keys takes effect even in an instance that skips the step.
_KEYS_OF_SKIPPING = ("when", "next")


@dataclass(slots=True)
class UntriedSteps:
    """The changed steps of one side that no instance has tried yet, each as `flow/step`."""

    to_arrive_at: set[str] = field(default_factory=set)
    to_enter: set[str] = field(default_factory=set)
    to_perform: set[str] = field(default_factory=set)

    def add(self, flow: Flow, step: str, changed_key: str = "") -> None:
        if changed_key in _KEYS_OF_SKIPPING:
            self.to_arrive_at.add(f"{flow.name}/{step}")
        elif isinstance(flow.by_id[step], ActionStep):
            self.to_perform.add(f"{flow.name}/{step}")
        else:
            self.to_enter.add(f"{flow.name}/{step}")

    def note_performed(self, flow: str, step: str) -> None:
        self.to_perform.discard(f"{flow}/{step}")

    def note_progress(self, entry: Entry, trace: list[JsonObject]) -> None:
        if self.to_arrive_at:
            self.to_arrive_at -= _passed(entry, (line["step"] for line in trace if line["step"]))
        if self.to_enter:
            self.to_enter -= _passed(entry, entry.machine.state.reached)

    def names(self) -> set[str]:
        return self.to_arrive_at | self.to_enter | self.to_perform


def _passed(entry: Entry, places: Iterable[str]) -> set[str]:
    """The interpreter names a step of a called flow with its flow, and one of the main flow without."""
    state = entry.machine.state
    passed = set(places) - ({state.step} if state.status == "failed" else set())
    return passed | {f"{entry.definition.flow.name}/{place}" for place in passed}


def changed_steps(live: Mapping[str, Flow], drafts: Mapping[str, Flow]) -> dict[str, UntriedSteps]:
    """For the sides `live` and `draft`. A step that the draft removes can be tried only on the live side."""
    sides = {"live": UntriedSteps(), "draft": UntriedSteps()}
    for name, draft in drafts.items():
        if name not in live:
            for step in draft.by_id:
                sides["draft"].add(draft, step)
            continue
        for change in diff_flows(live[name], draft):
            if change.step is None:
                continue
            key = change.subject.removeprefix(f"step {change.step}").strip()
            if change.kind == "removed" and not key:
                sides["live"].add(live[name], change.step)
            else:
                sides["draft"].add(draft, change.step, key)
    return sides
