"""Finds a welcome that comes after a step that can wait. WeCom accepts a welcome for only 20 seconds.

Any action can wait, since it may be slow or be retried. `getCustomer` even waits until the customer has been accepted.
"""

from collections.abc import Iterator

from genjin.actions.catalog import traits
from genjin.check.flow_set import FlowSet
from genjin.language.outline import Outline, OutlineStep
from genjin.language.validation import Finding


def check_welcomes(outline: Outline, flows: FlowSet) -> Iterator[Finding]:
    if not any(_is_welcome(step) for flow in flows.with_called(outline.name) for step in flow.steps):
        return
    for steps in outline.step_lists:
        for step, waiting in _welcomes_after_a_wait(steps, flows):
            message = f"{waiting.id} comes before the welcome and can wait, and WeCom allows a welcome only 20 seconds"
            yield step.place, message, f"put {waiting.id} after {step.id}"


def _welcomes_after_a_wait(steps: list[OutlineStep], flows: FlowSet) -> Iterator[tuple[OutlineStep, OutlineStep]]:
    """Each step that is or contains a first welcome, with a step that can wait on some path to it."""
    by_id = {step.id: step for step in steps}
    pending: list[tuple[str, OutlineStep | None]] = [(step.id, None) for step in steps[:1]]
    seen = set()
    for name, waiting in pending:
        if name not in by_id or (name, waiting is None) in seen:
            continue
        seen.add((name, waiting is None))
        step = by_id[name]
        inside = flows.steps_inside(step)
        welcomes = any(map(_is_welcome, inside))
        if welcomes and waiting:
            yield step, waiting
        after = waiting or (step if any(_can_wait(each, flows) for each in inside) else None)
        for way in step.exits():
            if way.kind == "skip":
                pending.append((way.target, waiting))
            elif not welcomes:
                pending.append((way.target, after))


def _is_welcome(step: OutlineStep) -> bool:
    return step.kind == "action" and traits(str(step.data["action"])).welcome


def _can_wait(step: OutlineStep, flows: FlowSet) -> bool:
    return step.kind == "action" or (step.kind in ("delay", "until", "waitFor") and flows.surely_waits(step))
