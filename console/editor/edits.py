"""The changes to a flow's structure: adding, removing, moving and renaming steps, and the kind of trigger.

Each changes the outline's own data. The outline is out of date afterwards.
"""

import copy
import itertools
from collections.abc import Container
from typing import Any

from console.editor.forms import EVENT_KEYS, SCHEDULE_KEYS
from genjin.check.arguments import flow_contracts
from genjin.errors import InvalidInput
from genjin.jsondata import JsonObject
from genjin.language.outline import Outline, OutlineStep, as_map, as_name
from genjin.language.problems import Place
from genjin.steps.base import END

_NEW_STEPS: dict[str, JsonObject] = {
    "delay": {"delay": "1d"},
    "until": {"until": "at(startedAt, 1, '10:00')", "late": "1d"},
    "waitFor": {"waitFor": [{"on": "customer.replied"}], "timeout": "1d"},
    "switch": {"switch": [{}]},
    "split": {"split": [{"share": "50%"}, {"share": "50%", "next": END}]},
    "set": {"set": {}},
    "parallel": {"parallel": {"A": [], "B": []}},
    "call": {"call": ""},
}
_NEW_TRIGGERS: dict[str, JsonObject] = {
    "event": {"on": "friend.added", "instanceKey": ["employeeId", "customerId"]},
    "schedule": {"schedule": {"at": "10:00"}, "maxAudience": 1000},
    "once": {"schedule": {"once": ""}, "maxAudience": 1000},
}


def value_at(value: Any, place: Place) -> Any:
    for part in place:
        value = value[part]
    return value


def add_step(outline: Outline, place: Place, kind: str) -> JsonObject:
    """`kind` is an action's name or another kind of step. The new step takes `place`, and the rest move down."""
    if kind in _NEW_STEPS:
        content = copy.deepcopy(_NEW_STEPS[kind])
    elif contract := flow_contracts().get(kind):
        content = {"action": kind} | ({"timeout": "1d"} if contract.question else {})
    else:
        raise InvalidInput(f"{kind} is not a kind of step")
    holder, position = value_at(outline.data, place[:-2]), int(place[-1])
    if not isinstance(holder.get(place[-2]), list):
        holder[place[-2]] = []
    step = {"id": _unused(kind, {step.id for step in outline.steps})} | content
    holder[place[-2]].insert(position, step)
    return step


def remove_step(outline: Outline, step: OutlineStep) -> None:
    """What jumped to it goes on to where it led."""
    _redirect(outline, step, step.below if step.following == step.id else step.following)
    del value_at(outline.data, step.place[:-1])[step.place[-1]]


def move_step(outline: Outline, step: OutlineStep, by: int) -> None:
    steps, position = value_at(outline.data, step.place[:-1]), int(step.place[-1])
    if 0 <= position + by < len(steps):
        steps.insert(position + by, steps.pop(position))


def replace_step(outline: Outline, step: OutlineStep, new: JsonObject) -> None:
    """If its id changes, the jumps to it follow."""
    new_id = as_name(new.get("id"))
    is_renamed = new_id != as_name(step.data.get("id"))
    if is_renamed and (new_id in (None, END) or any(other.id == new_id for other in outline.steps)):
        raise InvalidInput("each step needs an id of its own, other than end")
    value_at(outline.data, step.place[:-1])[step.place[-1]] = new
    if is_renamed and new_id:
        _redirect(Outline(outline.data), step, new_id)


def add_branch(step: OutlineStep) -> None:
    branches = step.data["parallel"] = as_map(step.data.get("parallel"))
    name = next((letter for letter in "ABCDEFGH" if letter not in branches), None)
    branches[name or _unused("branch", branches)] = []


def remove_branch(step: OutlineStep, name: str) -> None:
    as_map(step.data.get("parallel")).pop(name, None)


def trigger_kind(outline: Outline) -> str:
    if "schedule" in outline.trigger:
        return "once" if "once" in as_map(outline.trigger["schedule"]) else "schedule"
    return "event" if outline.has_trigger else "none"


def change_trigger(outline: Outline, kind: str) -> None:
    flow = outline.data
    if kind == trigger_kind(outline):
        return
    if kind not in _NEW_TRIGGERS:
        flow.pop("trigger", None)
        return
    dropped = SCHEDULE_KEYS if kind == "event" else (*EVENT_KEYS, "schedule")
    kept = {key: value for key, value in as_map(flow.get("trigger")).items() if key not in dropped}
    flow["trigger"] = copy.deepcopy(_NEW_TRIGGERS[kind]) | {"reenter": "afterEnd"} | kept
    if kind != "event":
        flow.setdefault("batch", True)


def _redirect(outline: Outline, old: OutlineStep, target: str) -> None:
    for step in (step for step in outline.steps if step.place[:-1] == old.place[:-1]):
        for holder in (step.data, *(case for _, case in step.cases())):
            for key in ("next", "onTimeout", "onError"):
                if as_name(holder.get(key)) == old.id:
                    holder[key] = target


def _unused(stem: str, taken: Container[str]) -> str:
    return next(name for number in itertools.count(1) if (name := f"{stem}{number}") not in taken)
