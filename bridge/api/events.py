"""Events from your own systems."""

import codecs

from fastapi import Request

from bridge.api.access import AppServices, Sender, api_router
from engine.operations.submit import Submitted, submit_events
from genjin.events import EVENT_TYPE
from genjin.jsondata import parse_json

router = api_router("events")

_EVENT = {
    "type": "object",
    "required": ["type"],
    "properties": {
        "id": {"type": ["string", "integer"], "description": "An id that was stored before is dropped."},
        "type": {"type": "string", "pattern": f"^{EVENT_TYPE.pattern}$", "examples": ["deal.won"]},
        "time": {"type": ["string", "number"], "description": "When it happened. Default: now."},
        "data": {"type": "object", "examples": [{"customerId": "c1"}]},
    },
}
_BODY = {
    "required": True,
    "content": {"application/json": {"schema": {"oneOf": [_EVENT, {"type": "array", "items": _EVENT}]}}},
}


@router.post("/events", status_code=202, openapi_extra={"requestBody": _BODY})
async def send_events(request: Request, caller: Sender, services: AppServices) -> Submitted:
    """Store one event or a list: all of them or, if any is malformed, none."""
    given = parse_json((await request.body()).removeprefix(codecs.BOM_UTF8), "the request's body")
    return await submit_events(services, caller.workspace, given, source="api")
