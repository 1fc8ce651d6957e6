"""Flows that would be live together: which of them call which, and where their steps wait."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from genjin.actions.catalog import traits
from genjin.durations import parse_duration
from genjin.errors import InvalidInput
from genjin.language.outline import Exit, Outline, OutlineStep, as_names
from genjin.steps.base import END


def reachable(starts: Iterable[str], edges: Mapping[str, list[str]]) -> set[str]:
    pending = list(starts)
    found = set(pending)
    while pending:
        new = set(edges.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


class FlowSet:
    def __init__(self, flows: Mapping[str, Outline]) -> None:
        self.flows = flows
        self._calls = {name: [called for _, called in flow.calls()] for name, flow in flows.items()}
        self._list_waits: dict[int, bool] = {}

    def with_called(self, name: str) -> list[Outline]:
        """The flow, and every flow that it can reach through calls."""
        return [self.flows[each] for each in sorted(reachable([name], self._calls)) if each in self.flows]

    def called_by(self, step: OutlineStep) -> Outline | None:
        return self.flows.get(str(step.data["call"])) if step.kind == "call" else None

    def triggered_by(self, event_type: str | None) -> list[Outline]:
        return [flow for flow in self.flows.values() if event_type in as_names(flow.trigger.get("on"))]

    def lists_inside(self, step: OutlineStep) -> list[list[OutlineStep]]:
        """The branches of a `parallel` step, or the steps of the flow that a `call` step runs."""
        called = self.called_by(step)
        return [called.main] if called else list(step.branches.values())

    def steps_inside(self, step: OutlineStep) -> list[OutlineStep]:
        """The step itself, and every step that can run as a part of it."""
        found, seen = [step], set()
        for each in found:
            for steps in self.lists_inside(each):
                if id(steps) not in seen:
                    seen.add(id(steps))
                    found += steps
        return found

    def edges_without_wait(self, steps: Iterable[OutlineStep]) -> dict[str, list[str]]:
        """For each step, the steps that can follow it with no time passing."""
        return {step.id: [way.target for way in step.exits() if self._takes_no_time(step, way)] for step in steps}

    def surely_waits(self, step: OutlineStep) -> bool:
        """Whether it waits when it runs and succeeds. A malformed step counts as waiting: it has its own message."""
        match step.kind:
            case "delay":
                with suppress(InvalidInput):
                    return parse_duration(str(step.data["delay"])) > 0
            case "action":
                return step.data.get("await") == "confirmed" or traits(str(step.data["action"])).question
            case "set" | "switch" | "split":
                return False
            case "parallel":
                each = map(self._every_path_waits, step.branches.values())
                return all(each) if step.data.get("join") == "any" else any(each)
            case "call" if called := self.called_by(step):
                return self._every_path_waits(called.main)
        return True

    def reached_without_wait(self, steps: list[OutlineStep]) -> set[str]:
        """The ids that a list of steps can reach from its start with no time passing. `END` may be one."""
        return reachable([step.id for step in steps[:1]], self.edges_without_wait(steps))

    def _takes_no_time(self, step: OutlineStep, way: Exit) -> bool:
        return way.kind in ("skip", "error") or (way.kind != "timeout" and not self.surely_waits(step))

    def _every_path_waits(self, steps: list[OutlineStep]) -> bool:
        if id(steps) not in self._list_waits:
            # A provisional answer ends the recursion if flows call each other in a cycle.
            self._list_waits[id(steps)] = True
            self._list_waits[id(steps)] = END not in self.reached_without_wait(steps)
        return self._list_waits[id(steps)]
