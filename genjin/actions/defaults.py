"""Which steps need an employee that they do not name themselves."""

from typing import Any

from genjin.actions import wecom
from genjin.actions.contract import Contract
from genjin.events import EMPLOYEE
from genjin.jsondata import JsonObject


def needs_an_employee(contract: Contract[Any], written: JsonObject, trigger_source: str) -> bool:
    """`written` is the step's `with`, before its inserts are filled in."""
    if EMPLOYEE in written:
        return False
    if contract is wecom.SEND_TEXT:
        route = written.get("via") or wecom.default_route(trigger_source, to_group=False)
        return route not in ("kf", "gateway") and "groupId" not in written
    if contract in (wecom.NOTIFY_EMPLOYEE, wecom.ASK_APPROVAL):
        return "to" not in written
    fields = contract.arguments.model_fields.items()
    return any((field.alias or name) == EMPLOYEE and field.is_required() for name, field in fields)
