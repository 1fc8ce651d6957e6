"""Which copy of the records an instance needs. One that needs none costs no read."""

import threading

from cachetools import LRUCache, cached

from genjin.customers.copies import WantedCopy
from genjin.events import CUSTOMER, EMPLOYEE, Event, key_text
from genjin.expressions.reads import Reads, reads
from genjin.language.definition import Definition
from genjin.steps.action import ActionStep

_JUDGED_OUTSIDE_THE_INSTANCE = ("trigger", "goal")


def wanted_copy(workspace: str, definition: Definition, trigger: Event) -> WantedCopy | None:
    if definition.job:
        return None
    read = _read_by_instances(definition)
    has_only_a_customer = not key_text(trigger.data.get(EMPLOYEE)) and key_text(trigger.data.get(CUSTOMER))
    if has_only_a_customer and any(step.needs_an_employee(trigger) for step in _actions(definition)):
        read = {**read, "employee": read.get("employee", frozenset()) | {"id"}}
    return WantedCopy.of(workspace, trigger, read)


def has_a_welcome(definition: Definition) -> bool:
    return any(step.traits.welcome for step in _actions(definition))


def _actions(definition: Definition) -> list[ActionStep]:
    steps = (step for flow in definition.flows.values() for step in flow.by_id.values())
    return [step for step in steps if isinstance(step, ActionStep)]


@cached(LRUCache(1024), key=lambda definition: definition.pin, lock=threading.Lock())
def _read_by_instances(definition: Definition) -> Reads:
    return reads(
        [
            {name: part for name, part in flow.to_json().items() if name not in _JUDGED_OUTSIDE_THE_INSTANCE}
            for flow in definition.flows.values()
        ]
    )
