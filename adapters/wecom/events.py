"""From a decrypted callback to genjin's events."""

import json
from collections.abc import Callable
from typing import Any

from genjin.durations import SECOND
from genjin.errors import InvalidInput
from genjin.events import EVENT_TYPE, Event
from genjin.jsondata import JsonObject, digest

WELCOME_CODE = "welcomeCode"
KF_TOKEN = "kfToken"
KF_NOTICE = "wecom.kf_msg_or_event"
"""Says only that a customer-service account has new messages."""

_PRIVATE = {"WelcomeCode": WELCOME_CODE, "Token": KF_TOKEN, "ResponseCode": "responseCode", "ChatKey": "chatKey"}
_APPROVAL_STATUS = {
    "1": "pending",
    "2": "approved",
    "3": "rejected",
    "4": "withdrawn",
    "6": "withdrawnAfterApproval",
    "7": "deleted",
    "10": "paid",
}
_APPROVAL_CHANGE = {
    "1": "submit",
    "2": "agree",
    "3": "reject",
    "4": "forward",
    "5": "nudge",
    "6": "withdraw",
    "8": "withdrawAfterApproval",
    "10": "comment",
}

_Events = list[tuple[str, JsonObject]]
"""The type and data of each event that a callback stands for."""


def events_of(fields: JsonObject) -> list[Event]:
    seconds = _text(fields, "CreateTime") or _text(fields, "TimeStamp")
    if not (seconds.isascii() and seconds.isdigit() and len(seconds) <= 10):
        raise InvalidInput("the callback has no CreateTime in seconds")
    name = _text(fields, "Event") or _text(fields, "InfoType") or "message"
    # A reader gives nothing for a callback that it does not know, or that lacks an id. That one is stored all the same.
    events = (_READERS[name](fields) if name in _READERS else []) or [_under_its_own_name(name, fields)]
    identity = _identity(fields, *events[0], seconds)
    private = {key: value for field, key in _PRIVATE.items() if (value := _text(fields, field))}
    return [
        Event(
            id=f"{identity}-{index}" if index else identity,
            type=kind,
            time=int(seconds) * SECOND,
            data=data,
            source="wecom",
            private=private,
        )
        for index, (kind, data) in enumerate(events)
    ]


def _identity(fields: JsonObject, kind: str, data: JsonObject, seconds: str) -> str:
    """What a repeat of the callback has in common with it."""
    if kind == "employee.left":
        # The app and the address-book tool each report a departure, with different fields.
        return digest("wecom", kind, data["employeeId"].lower(), seconds)
    # WeCom's own rule (the same sender and second) would merge different customers, so every field counts.
    return digest("wecom", json.dumps(fields, sort_keys=True))


def _text(fields: Any, *path: str) -> str:
    for name in path:
        fields = fields.get(name) if isinstance(fields, dict) else None
    return fields.strip() if isinstance(fields, str) else ""


def _non_empty(**values: str) -> JsonObject:
    return {name: value for name, value in values.items() if value}


def _ids(fields: JsonObject) -> JsonObject:
    return _non_empty(employeeId=_text(fields, "UserID"), customerId=_text(fields, "ExternalUserID"))


def _under_its_own_name(name: str, fields: JsonObject) -> tuple[str, JsonObject]:
    kind = f"wecom.{name}"
    if not EVENT_TYPE.fullmatch(kind):
        raise InvalidInput("the callback's Event is not a name")
    sender = _non_empty(employeeId=_text(fields, "FromUserName")) if name == "message" else {}
    return kind, {field: value for field, value in fields.items() if field not in _PRIVATE} | _ids(fields) | sender


def _contact_change(fields: JsonObject) -> _Events:
    if len(ids := _ids(fields)) < 2:
        return []
    match change := _text(fields, "ChangeType"):
        case "add_external_contact" | "add_half_external_contact":
            half = change == "add_half_external_contact"
            state = _text(fields, "State") or None
            return [("friend.added", ids | {"state": state, "half": half, "transferred": False})]
        case "del_external_contact" if _text(fields, "Source") == "DELETE_BY_TRANSFER":
            return [("customer.transferred", ids)]
        case "del_external_contact":
            return [("friend.removed", ids | {"by": "employee"})]
        case "del_follow_user":
            return [("friend.removed", ids | {"by": "customer"})]
        case "transfer_fail":
            return [("customer.transferFailed", ids | _non_empty(reason=_text(fields, "FailReason")))]
        case "msg_audit_approved":
            return [("customer.consented", ids)]
        case "edit_external_contact":
            return [("customer.updated", ids)]
    return []


def _group_change(fields: JsonObject) -> _Events:
    if not (group := _text(fields, "ChatId")):
        return []
    if _text(fields, "ChangeType") == "dismiss":
        return [("group.dismissed", {"groupId": group})]
    kind = {"add_member": "group.joined", "del_member": "group.left"}.get(_text(fields, "UpdateDetail"))
    if not kind or not isinstance(listed := fields.get("MemChangeList"), dict):
        return []
    items = listed["Item"] if isinstance(listed.get("Item"), list) else [listed.get("Item")]
    return [(kind, {"groupId": group, "customerId": member}) for member in dict.fromkeys(map(_text, items)) if member]


def _acquisition(fields: JsonObject) -> _Events:
    if _text(fields, "ChangeType") != "customer_start_chat" or "customerId" not in (ids := _ids(fields)):
        return []
    return [("customer.replied", ids | _non_empty(linkId=_text(fields, "LinkId"), via="acquisition"))]


def _address_book(fields: JsonObject) -> _Events:
    employee = _text(fields, "UserID")
    left = employee and _text(fields, "ChangeType") == "delete_user"
    return [("employee.left", {"employeeId": employee})] if left else []


def _unsubscribe(fields: JsonObject) -> _Events:
    """The employee left, was disabled, or was taken out of the app's visible range. WeCom does not say which."""
    employee = _text(fields, "FromUserName")
    return [("employee.left", {"employeeId": employee})] if employee else []


def _card_click(fields: JsonObject) -> _Events:
    data = _non_empty(taskId=_text(fields, "TaskId"), employeeId=_text(fields, "FromUserName"))
    # The key is compared with an option's text, so its spaces count.
    choice = fields.get("EventKey")
    return [("card.clicked", data | {"choice": choice})] if len(data) == 2 and isinstance(choice, str) else []


def _approval(fields: JsonObject) -> _Events:
    form = fields.get("ApprovalInfo")
    status, change = _text(form, "SpStatus"), _text(form, "StatuChangeEvent")
    data = _non_empty(
        approvalId=_text(form, "SpNo"),
        templateId=_text(form, "TemplateId"),
        name=_text(form, "SpName"),
        employeeId=_text(form, "Applyer", "UserId"),
        status=_APPROVAL_STATUS.get(status, status),
        change=_APPROVAL_CHANGE.get(change, change),
    )
    return [("approval.changed", data)] if "approvalId" in data else []


_READERS: dict[str, Callable[[JsonObject], _Events]] = {
    "change_external_contact": _contact_change,
    "change_external_chat": _group_change,
    "customer_acquisition": _acquisition,
    "change_contact": _address_book,
    "unsubscribe": _unsubscribe,
    "template_card_event": _card_click,
    "sys_approval_change": _approval,
}
