"""What each action returns in a simulation, unless a test says otherwise.

Each sample has the fields of the real result, so that a flow which reads one runs as it would in production.
"""

from collections.abc import Callable

from genjin.actions import crm, internal, wecom
from genjin.actions.catalog import traits
from genjin.jsondata import JsonObject

_DOCUMENT_ID = "5f0000000000000000000001"
_EMPLOYEE_ID = "employee1"
_NEW_YEAR_2027 = 1_798_732_800_000


def usual_result(action: str, arguments: JsonObject) -> JsonObject:
    """`arguments` are valid, and have the trigger's employee and customer filled in."""
    contract = traits(action)
    if contract.question:
        return {"choice": str(arguments["options"][0]), "by": arguments.get("to", arguments.get("employeeId"))}
    if contract.http_call:
        # What a host answers cannot be guessed.
        content: JsonObject = {"headers": {}, "body": {}}
        return {"status": 200, **({"attachId": _DOCUMENT_ID} if arguments.get("isFileResponse") else content)}
    if contract.welcome:
        return {"sent": True}
    return _SAMPLES[action](arguments) if action in _SAMPLES else {}


def _customer(arguments: JsonObject) -> JsonObject:
    """A WeChat user with no tags, whom the employee added by a contact code."""
    return {
        "name": "示例客户",
        "type": "wechat",
        "gender": "female",
        "avatar": "https://example.com/avatar.png",
        "unionId": "union1",
        "corpName": None,
        "employees": [_employee(arguments)],
        "tags": [],
        "remark": "示例客户",
        "description": "",
        "company": None,
        "mobiles": [],
        "state": None,
        "addWay": 1,
        "addedAt": _NEW_YEAR_2027,
    }


def _sent_text(arguments: JsonObject) -> JsonObject:
    route = arguments.get("via") or "task"
    confirmation = {"employeeId": _employee(arguments), "sentAt": _NEW_YEAR_2027} if route == "task" else {}
    return {"via": route, "messageId": "message1"} | confirmation


def _notified(arguments: JsonObject) -> JsonObject:
    return {"failed": [], "sent": wecom.NotifyEmployee.model_validate(arguments).recipients}


def _handed_over(arguments: JsonObject) -> JsonObject:
    agent = arguments.get("to")
    return {"state": "agent", "agent": str(agent)} if agent else {"state": "queued", "agent": None}


def _employee(arguments: JsonObject) -> str:
    return str(arguments.get("employeeId") or _EMPLOYEE_ID)


_SAMPLES: dict[str, Callable[[JsonObject], JsonObject]] = {
    wecom.GET_CUSTOMER.name: _customer,
    wecom.SEND_TEXT.name: _sent_text,
    wecom.NOTIFY_EMPLOYEE.name: _notified,
    wecom.TRANSFER_CUSTOMER.name: lambda arguments: {"employeeId": str(arguments["to"])},
    wecom.HAND_OVER.name: _handed_over,
    internal.EMIT.name: lambda _: {"id": "event1"},
    crm.CREATE_OBJECT.name: lambda _: {"id": _DOCUMENT_ID},
    crm.ADD_PARTICIPANT.name: lambda arguments: {"added": [str(employee) for employee in arguments["employeeIds"]]},
}
