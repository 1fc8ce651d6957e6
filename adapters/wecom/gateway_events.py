"""From the gateway's callbacks to genjin's events."""

import base64
import json
from typing import Any

import structlog

from adapters.wecom.settings import GatewaySettings
from genjin import limits
from genjin.durations import SECOND
from genjin.errors import InvalidInput
from genjin.events import Event, key_text
from genjin.jsondata import JsonObject, decode_text, digest, parse_json, require_plain, to_bytes

log = structlog.get_logger()

_REPLIED, _BLOCKED = "customer.replied", "gateway.blocked"
_CHAT_COMMAND = "15000"
_CHAT_TYPES = {str(code) for code in (0, 2, 7, 14, 101, 15, 20, 102, 22, 23, 103, 16, 29, 104, 13, 123)}
_GROUP_TYPES = {"1002": "group.joined", "1003": "group.left", "1005": "group.left", "1023": "group.dismissed"}
_BLOCKED_PREFIX = "spam_block_"

BUILT_IN = {_REPLIED, _BLOCKED, *_GROUP_TYPES.values()}


def read_gateway_callback(gateway: GatewaySettings, body: bytes, now: int) -> list[Event]:
    callback = parse_json(decode_text(body), "the callback")
    require_plain(callback, "the callback")
    if not isinstance(callback, dict):
        raise InvalidInput("the callback is a JSON object")
    employees = {guid: employee for employee, guid in gateway.accounts.items()}
    # When the callback address is saved, the gateway tests it with a callback that has no items.
    items = data if isinstance(data := callback.get("data"), list) else [data]
    events = []
    for item in items:
        if not isinstance(item, dict) or not (guid := key_text(item.get("guid"))):
            continue
        if guid not in employees:
            log.warning("gateway.unknown_device", advice="add its guid to the gateway's accounts")
            continue
        unique = _id(item.get("msgUniqueIdentifier")) or json.dumps(item, sort_keys=True)
        for index, (kind, data) in enumerate(_events_in(gateway, item, employees[guid])):
            limits.require_within(len(to_bytes(data)), limits.EVENT_BYTES, "the event")
            event_id = digest("gateway", guid, unique, kind, index)
            events.append(Event(id=event_id, type=kind, time=_time(item, now), data=data, source="gateway"))
    return events


def _events_in(gateway: GatewaySettings, item: JsonObject, employee: str) -> list[tuple[str, JsonObject]]:
    """The type and the data of each event that one item of a callback stands for."""
    code, room, sender = key_text(item.get("msgType")), _id(item.get("fromRoomId")), _id(item.get("senderId"))
    details = item["msgData"] if isinstance(item.get("msgData"), dict) else {}
    counterpart = None if sender == _id(item.get("userId")) else sender
    said = {"text": details["content"]} if isinstance(details.get("content"), str) else {}
    if code in gateway.events:
        ids = {"employeeId": employee, "customerId": _id(details.get("contactId")) or counterpart, "groupId": room}
        return [(gateway.events[code], {name: value for name, value in ids.items() if value} | said)]
    if (unique := str(item.get("msgUniqueIdentifier"))).startswith(_BLOCKED_PREFIX):
        return [(_BLOCKED, {"employeeId": employee, "messageId": unique.removeprefix(_BLOCKED_PREFIX)})]
    if room and code in _GROUP_TYPES:
        if (kind := _GROUP_TYPES[code]) == "group.dismissed":
            return [(kind, {"groupId": room})]
        return [(kind, {"groupId": room, "customerId": member}) for member in _members(details)]
    if counterpart and not room and code in _CHAT_TYPES and key_text(item.get("cmd")) == _CHAT_COMMAND:
        return [(_REPLIED, {"employeeId": employee, "customerId": counterpart, "via": "gateway"} | said)]
    return []


def _id(value: Any) -> str | None:
    """The gateway writes 0 for an id that is absent."""
    return None if (text := key_text(value)) == "0" else text


def _members(details: JsonObject) -> list[str]:
    try:
        listed = base64.b64decode(str(details.get("changedMemberList") or "")).decode()
    except ValueError:
        return []
    return list(dict.fromkeys(filter(None, listed.split(";"))))


def _time(item: JsonObject, now: int) -> int:
    """The vendor does not say whether its times are seconds or milliseconds, so the number of digits decides."""
    stamp = _id(item.get("timestamp")) or ""
    if not stamp.isdecimal() or len(stamp) not in (10, 13):
        return now
    return int(stamp) * (SECOND if len(stamp) == 10 else 1)
