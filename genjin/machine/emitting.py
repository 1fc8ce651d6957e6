"""The event that an `emit` step raises."""

from dataclasses import replace
from datetime import UTC

from genjin.errors import InvalidInput, PermanentError
from genjin.events import Event, read_event
from genjin.jsondata import JsonObject
from genjin.machine.state import Cause


def emitted_event(kind: str, data: JsonObject, *, key: str, cause: Cause | None, now: int) -> Event:
    """It takes the time of its cause, so that a flow which it starts misses nothing that happened in between."""
    try:
        event = read_event({"type": kind, "data": data}, source="flow", now=now, zone=UTC, default_id=key)
    except InvalidInput as error:
        raise PermanentError("bad_argument", f"emit: {error}") from None
    return replace(event, time=cause.time, causes=list(cause.events)) if cause else event
