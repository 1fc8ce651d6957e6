"""The welcome with which an entry begins, when it is sure to begin with the same one whenever it is run."""

from typing import Any

from genjin.customers.copies import RecordCopy
from genjin.events import Event
from genjin.expressions.inserts import OPENING, split, unwrap
from genjin.expressions.syntax import parse
from genjin.language.definition import Definition
from genjin.machine.interpreter import Machine
from genjin.machine.state import Effect
from genjin.steps.action import ActionStep


def opening_welcome(
    definition: Definition, trigger: Event, *, ref: str, zone: str, copy: RecordCopy | None = None
) -> Effect | None:
    """`copy` is the one with which the workflow will begin."""
    flow, first = definition.flow, definition.flow.steps[0]
    if not isinstance(first, ActionStep) or not first.traits.welcome:
        return None
    conditions = [first.when, *(rule.when for rule in flow.void_rules if not rule.on)]
    sources = [*map(unwrap, filter(None, conditions)), *_inserts([flow.context, first.arguments])]
    if any(("now",) in parse(source).paths for source in sources):
        return None
    machine = Machine.start(definition, trigger, ref=ref, key={}, zone=zone, now=trigger.stored, copy=copy)
    effect = machine.next_effect(trigger.stored)
    # If the first step was skipped, the workflow may read the inbox before it gets to a later one.
    return effect if effect and list(machine.state.reached) == [effect.step] == [first.id] else None


def _inserts(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [source for item in (value.values() if isinstance(value, dict) else value) for source in _inserts(item)]
    return list(split(value)[1::2]) if isinstance(value, str) and OPENING in value else []
