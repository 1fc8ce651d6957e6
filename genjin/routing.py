"""Whether a trigger starts an instance. The router and the simulator both decide with these two functions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from genjin.customers.copies import RecordCopy, WantedCopy
from genjin.durations import format_duration, parse_duration
from genjin.errors import ExpressionError
from genjin.events import EMPLOYEE, Event, comparable, key_text
from genjin.expressions import Scope, condition
from genjin.expressions.reads import reads
from genjin.identity import instance_id, percentile
from genjin.jsondata import JsonObject
from genjin.language.definition import Definition, Flow
from genjin.language.rules import parse_share
from genjin.machine.state import LONGEST_CHAIN
from genjin.machine.trace import brief

_MOST_ROUNDS = 3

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
    """The values of the instance key, as they are compared."""
    caseless_id: str | None
    """If an employee is in the key: the id that is the same however the employee's id is spelt."""
    lock: str | None
    """The exclusion group and subject that it must hold."""
    priority: int

    @property
    def identity(self) -> str:
        """Two entrants with the same identity are entries of one instance."""
        return self.caseless_id or self.instance


@dataclass(frozen=True, slots=True, kw_only=True)
class LastEntry:
    live: bool
    started_at: int
    cancelled: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Holder:
    """The live instance that holds a lock."""

    instance: str
    priority: int


def copy_to_screen(workspace: str, event: Event, definitions: Iterable[Definition]) -> WantedCopy | None:
    """What the `when` of the flows that the event triggers reads of the records. None if none of them reads any."""
    read: dict[str, frozenset[str]] = {}
    for flow in (definition.flow for definition in definitions):
        if flow.trigger and flow.trigger.when and is_triggered(flow, event):
            read |= {root: names | read.get(root, frozenset()) for root, names in reads(flow.trigger).items()}
    return WantedCopy.of(workspace, event, read)


def screen(
    workspace: str,
    event: Event,
    definitions: Iterable[Definition],
    *,
    zone: str,
    now: int,
    copy: RecordCopy | None = None,
) -> list[Entrant | Refusal]:
    """One result for each flow that the event triggers, in the order in which they may start."""
    triggered = [definition for definition in definitions if is_triggered(definition.flow, event)]
    triggered.sort(key=lambda definition: (-_priority(definition), definition.flow.name))
    return [_screen(workspace, event, definition, zone, now, copy) for definition in triggered]


def is_triggered(flow: Flow, event: Event) -> bool:
    if flow.trigger is None or event.type not in flow.trigger.on or event.source == "import":
        return False
    # No event from outside can start a scheduled flow, whatever type it claims.
    return event.only_flow == flow.name if event.only_flow or flow.schedule else True


def admit(
    entrant: Entrant, event: Event, *, last: LastEntry | None, holder: Holder | None, paused: bool
) -> Refusal | None:
    """None means that it starts, and supersedes the holder if there is one."""
    flow = entrant.definition.flow
    assert flow.trigger
    reenter, rollout = flow.trigger.reenter, flow.trigger.rollout
    if last and last.live:
        return Refusal(flow.name, "running", f"{entrant.instance} is still running")
    if last and last.cancelled and event.campaign:
        # A person ended that entry, and a person is now asking for another.
        last = None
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


def caseless_id(workspace: str, flow: str, key: Mapping[str, str]) -> str | None:
    if EMPLOYEE not in key:
        return None
    return instance_id(workspace, flow, *(comparable(name, value) or "" for name, value in key.items()))


def lock_name(workspace: str, flow: Flow, trigger: Event) -> str | None:
    if not (exclusive := flow.exclusive):
        return None
    return instance_id(workspace, exclusive.group, comparable(exclusive.by, trigger.data.get(exclusive.by)) or "")


def endless_chain(event: Event) -> str | None:
    """Why an emitted event must go no further: flows that raise each other's triggers would never stop."""
    types = [kind for kind, _ in event.causes]
    if types.count(event.type) < _MOST_ROUNDS and len(types) < LONGEST_CHAIN:
        return None
    return f"flows keep emitting these events with no wait between them: {', '.join(dict.fromkeys(types))}"


def superseded_by(instance: str) -> str:
    return f"{instance} has a higher priority"


def _priority(definition: Definition) -> int:
    return definition.flow.exclusive.priority if definition.flow.exclusive else 0


def _screen(
    workspace: str, event: Event, definition: Definition, zone: str, now: int, copy: RecordCopy | None
) -> Entrant | Refusal:
    flow, exclusive = definition.flow, definition.flow.exclusive
    assert flow.trigger
    needed = [*flow.trigger.instance_key, *([exclusive.by] if exclusive else [])]
    values = {name: key_text(event.data.get(name)) or "" for name in needed}
    if missing := [name for name, text in values.items() if not text]:
        return Refusal(flow.name, "key", f"the event has no {' or '.join(missing)}")
    if missing := [name for name in definition.void_fields if key_text(event.data.get(name)) is None]:
        return Refusal(flow.name, "key", f"the event has no {' or '.join(missing)}, so a void rule could never match")
    if flow.trigger.when:
        scope = Scope(ctx={}, trigger=event.data, event=event.data, started_at=event.time, now=now, zone=zone)
        if copy:
            scope.customer, scope.employee = copy.customer, copy.employee
        try:
            passed, read = condition(flow.trigger.when, scope)
        except ExpressionError as error:
            return Refusal(flow.name, "error", str(error))
        if not passed:
            return Refusal(flow.name, "when", f"{flow.trigger.when} is false", brief(read))
    key = {name: comparable(name, values[name]) or "" for name in flow.trigger.instance_key}
    return Entrant(
        definition=definition,
        instance=instance_id(workspace, flow.name, *(values[name] for name in key)),
        key=key,
        caseless_id=caseless_id(workspace, flow.name, key),
        lock=lock_name(workspace, flow, event),
        priority=_priority(definition),
    )
