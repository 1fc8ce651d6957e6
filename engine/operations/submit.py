"""Events handed in by a person or by their own system: `genjin send` and `POST /v1/events`."""

import uuid
from typing import Any

from pydantic import Field

from adapters.clock import now_ms
from adapters.mongo.inbox import Inbox
from adapters.services import Services
from engine.results import Result
from genjin.errors import InvalidInput
from genjin.events import Event, Source, read_event

_RESERVED_PREFIX = "genjin."


class Submitted(Result):
    ids: list[str] = Field(description="Each event's id, in the order in which they were sent.")
    stored: int
    repeated: int = Field(description="How many were dropped because their id had been stored before.")


async def submit_events(services: Services, workspace: str, given: Any, *, source: Source) -> Submitted:
    """Store one event or a list. If any is malformed, none is stored."""
    zone, now = services.settings.workspace(workspace).zone, now_ms()
    events: list[Event] = []
    for item in given if isinstance(given, list) else [given]:
        try:
            event = read_event(item, source=source, now=now, zone=zone, default_id=uuid.uuid4().hex)
            if event.type.startswith(_RESERVED_PREFIX):
                raise InvalidInput(f"types that start with {_RESERVED_PREFIX} are raised by genjin alone")
        except InvalidInput as error:
            if isinstance(given, list):
                raise type(error)(f"event {len(events) + 1} of {len(given)}: {error}. None was stored") from None
            raise
        events.append(event)
    stored = await services.get(Inbox).store(workspace, events) if events else 0
    return Submitted(ids=[event.id for event in events], stored=stored, repeated=len(events) - stored)
