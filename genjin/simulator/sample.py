"""Builds the test that `genjin simulate` runs for a flow: one made-up customer enters it."""

import re
from collections.abc import Sequence

from pydantic import ValidationError

from genjin.errors import InvalidInput
from genjin.events import key_text
from genjin.jsondata import JsonObject, explain, parse_json
from genjin.language.definition import Flow
from genjin.simulator.testfile import FlowTest

_LATER_EVENT = re.compile(r"\s*(?P<at>\S+)\s+(?P<type>[^\s{]+)\s*(?P<data>\S.*)?", re.DOTALL)


def sample_test(flow: Flow, data: object, later: Sequence[str], **settings: object) -> FlowTest:
    """Each of `later` is `AT TYPE [JSON]`, and carries the trigger's ids unless it gives its own."""
    assert flow.trigger
    names = ["employeeId", "customerId", *flow.trigger.instance_key, *([flow.exclusive.by] if flow.exclusive else [])]
    trigger = {name: f"{name.removesuffix('Id')}1" for name in names} | _an_object(data, "--data")
    ids = {name: trigger[name] for name in names}
    events = [{"at": "0s", "type": flow.trigger.on[0], "data": trigger}]
    if flow.schedule:
        # The made-up customer is nobody's contact, and so in no audience. They start once, as a run would start them.
        events[0]["enroll"] = flow.name
    for text in later:
        if not (found := _LATER_EVENT.fullmatch(text)):
            raise InvalidInput(f"{text!r} is not an event: write a time, a type and any JSON, such as '1d deal.won'")
        own = _an_object(parse_json(found["data"] or "{}", "--event's data"), "--event's data")
        events.append({"at": found["at"], "type": found["type"], "data": ids | own})
    try:
        return FlowTest.model_validate({"name": flow.name, "events": events, **_people(flow, trigger), **settings})
    except ValidationError as error:
        raise InvalidInput(explain(error)) from None


def _people(flow: Flow, trigger: JsonObject) -> JsonObject:
    """They have names, so that a text which greets by name can be filled in."""
    customer, employee = key_text(trigger["customerId"]), key_text(trigger["employeeId"])
    employees = [employee] if employee and not flow.schedule else []
    return {
        "customers": [{"customerId": customer, "name": "示例客户", "employees": employees}] if customer else [],
        "employees": [{"employeeId": employee, "name": "示例员工"}] if employee else [],
    }


def _an_object(value: object, what: str) -> JsonObject:
    if not isinstance(value, dict):
        raise InvalidInput(f'{what} is a JSON object, such as {{"customerId": "c1"}}')
    return value
