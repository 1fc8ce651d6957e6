"""Whether a trigger starts an instance. The router and the simulator both decide with these two functions."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from genjin.durations import format_duration, parse_duration
from genjin.errors import ExpressionError
from genjin.events import Event, key_text
from genjin.expressions import Scope, condition
from genjin.identity import instance_id, percentile
from genjin.jsondata import JsonObject
from genjin.language.definition import Definition
from genjin.language.rules import parse_share
from genjin.machine.trace import brief

Reason = Literal["key", "when", "error", "running", "reenter", "rollout", "exclusive", "paused"]


@dataclass(frozen=True, slots=True)
class Refusal:
    flow: str
    reason: Reason
    detail: str
    values: JsonObject = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Entrant:
    """A trigger that passed every check that needs no stored state."""

    definition: Definition
    instance: str
    key: dict[str, str]
    lock: str | None
    """The exclusion group and subject that it must hold."""
    priority: int


@dataclass(frozen=True, slots=True, kw_only=True)
class LastEntry:
    live: bool
    started_at: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Holder:
    """The live instance that holds a lock."""

    instance: str
    priority: int


def screen(
    workspace: str, event: Event, definitions: Iterable[Definition], *, zone: str, now: int
) -> list[Entrant | Refusal]:
    """One result for each flow that the event triggers, in the order in which they may start."""
    triggered = [
        definition
        for definition in definitions
        if definition.flow.trigger
        and event.type in definition.flow.trigger.on
        and event.only_flow in (None, definition.flow.name)
    ]
    triggered.sort(key=lambda definition: (-_priority(definition), definition.flow.name))
    return [_screen(workspace, event, definition, zone, now) for definition in triggered]


def admit(
    entrant: Entrant, event: Event, *, last: LastEntry | None, holder: Holder | None, paused: bool
) -> Refusal | None:
    """None means that it starts, and supersedes the holder if there is one."""
    flow = entrant.definition.flow
    assert flow.trigger
    reenter, rollout = flow.trigger.reenter, flow.trigger.rollout
    if last and last.live:
        return Refusal(flow.name, "running", f"{entrant.instance} is still running")
    if last and reenter == "never":
        return Refusal(flow.name, "reenter", "it has entered before, and reenter is never")
    if last and reenter != "afterEnd" and (gap := event.time - last.started_at) < parse_duration(reenter):
        return Refusal(flow.name, "reenter", f"it last entered {format_duration(gap)} before; reenter is {reenter}")
    if rollout and percentile(flow.name, *entrant.key.values()) >= parse_share(rollout):
        return Refusal(flow.name, "rollout", f"it is outside the rollout of {rollout}")
    if holder and holder.priority >= entrant.priority:
        return Refusal(flow.name, "exclusive", f"{holder.instance} holds the group with priority {holder.priority}")
    if paused:
        return Refusal(flow.name, "paused", "the flow is paused")
    return None


def superseded_by(instance: str) -> str:
    return f"{instance} has a higher priority"


def _priority(definition: Definition) -> int:
    return definition.flow.exclusive.priority if definition.flow.exclusive else 0


def _screen(workspace: str, event: Event, definition: Definition, zone: str, now: int) -> Entrant | Refusal:
    flow, exclusive = definition.flow, definition.flow.exclusive
    assert flow.trigger
    needed = [*flow.trigger.instance_key, *([exclusive.by] if exclusive else [])]
    values = {name: key_text(event.data.get(name)) or "" for name in needed}
    if missing := [name for name, text in values.items() if not text]:
        return Refusal(flow.name, "key", f"the event has no {' or '.join(missing)}")
    if flow.trigger.when:
        scope = Scope(ctx={}, trigger=event.data, event=event.data, started_at=event.time, now=now, zone=zone)
        try:
            passed, read = condition(flow.trigger.when, scope)
        except ExpressionError as error:
            return Refusal(flow.name, "error", str(error))
        if not passed:
            return Refusal(flow.name, "when", f"{flow.trigger.when} is false", brief(read))
    key = {name: values[name] for name in flow.trigger.instance_key}
    return Entrant(
        definition=definition,
        instance=instance_id(workspace, flow.name, *key.values()),
        key=key,
        lock=instance_id(workspace, exclusive.group, values[exclusive.by]) if exclusive else None,
        priority=_priority(definition),
    )
