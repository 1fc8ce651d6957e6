"""The one shape that every source of events produces."""

import re
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any, Literal

from genjin import limits
from genjin.errors import InvalidInput
from genjin.jsondata import JsonObject, require_plain, to_bytes
from genjin.times import parse_time

Source = Literal["wecom", "kf", "gateway", "api", "queue", "operator", "flow", "sync", "import", "schedule"]
"""An event from `import` tells of what an import of customers found. It reaches instances, and starts none."""

CUSTOMER, EMPLOYEE = "customerId", "employeeId"

EVENT_TYPE = re.compile(r"[\w-]+(\.[\w-]+)+")


@dataclass(slots=True, kw_only=True)
class Event:
    id: str
    type: str
    time: int
    """When it happened, in epoch milliseconds."""
    data: JsonObject
    source: Source = "api"
    private: dict[str, str] = field(default_factory=dict)
    """For actions alone, such as a welcome code: never in a condition, a trace or Temporal's history."""
    only_flow: str | None = None
    """An enrolment starts this flow, and reaches nothing else."""
    stored: int = 0
    """When the inbox took it, in epoch milliseconds."""
    position: int = 0
    """Its place in the inbox's order."""
    dated: bool = True
    """False if its source gave it no time. It then counts for every instance whose trigger was stored before it."""
    causes: list[tuple[str, str]] = field(default_factory=list)
    """For an event that a flow emitted: the type and id of each event that led to it, oldest first."""
    campaign: str | None = None
    """The campaign that an enrolment belongs to."""

    def public(self) -> JsonObject:
        optional = {"only_flow": self.only_flow, "causes": self.causes}
        return {name: value for name, value in optional.items() if value} | {
            "id": self.id,
            "type": self.type,
            "time": self.time,
            "data": self.data,
            "source": self.source,
            "stored": self.stored,
            "position": self.position,
        }


def read_event(given: Any, *, source: Source, now: int, zone: tzinfo, default_id: str) -> Event:
    """Validate `{id, type, time, data}` from outside. Other keys, such as CloudEvents', are ignored."""
    if not isinstance(given, dict):
        raise InvalidInput('an event is a JSON object such as {"type": "deal.won", "data": {"customerId": "c1"}}')
    kind, data, time = given.get("type"), given.get("data"), given.get("time")
    if not isinstance(kind, str) or len(kind) > limits.ID_BYTES or not EVENT_TYPE.fullmatch(kind):
        raise InvalidInput("an event's type is a name with a dot in it, such as deal.won")
    if data is None:
        # Fields beside `type` were surely meant as data; dropping them would lose a void.
        if stray := [name for name in given if name.endswith("Id") or name.lower() == "data" != name]:
            raise InvalidInput(f"the event has no data: put its fields, such as {stray[0]}, inside `data`")
        data = {}
    if not isinstance(data, dict):
        raise InvalidInput("an event's data is a JSON object")
    require_plain(data, "the event's data")
    limits.require_within(len(to_bytes(data)), limits.EVENT_BYTES, "the event")
    return Event(
        id=read_id(given.get("id"), "an event's id") or default_id,
        type=kind,
        time=now if time is None else parse_time(time, zone),
        data=data,
        source=source,
        dated=time is not None,
    )


def read_id(given: object, what: str) -> str | None:
    if given is None or given == "":
        return None
    if isinstance(given, bool) or not isinstance(given, str | int):
        raise InvalidInput(f"{what} is text or a whole number")
    limits.require_within(len(str(given).encode()), limits.ID_BYTES, what)
    return str(given)


def key_text(value: object) -> str | None:
    """A field's value as a key, so that 42 and "42" are one. None if it cannot identify anything."""
    if isinstance(value, str):
        return value or None
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return str(int(value)) if value == int(value) else str(value)


def comparable(name: str, value: object) -> str | None:
    """The field `name` as it is compared. WeCom ignores letter case in an employee's id, and in no other."""
    text = key_text(value)
    return text.lower() if text and name == EMPLOYEE else text
