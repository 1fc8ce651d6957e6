"""Enrolling a list of people in a flow."""

from typing import Annotated

from fastapi import Query, Request
from pydantic import Field

from bridge.api.access import AppServices, Manager, api_router
from bridge.api.shapes import GivenInQuery
from engine.operations.enroll import Enrolled, enroll

router = api_router("flows")

_BODY = {"required": True, "content": {"text/csv": {"schema": {"type": "string", "format": "binary"}}}}


class Enrolling(GivenInQuery):
    dry_run: bool = False
    """True says who would start, and enrols nobody."""
    encoding: str = Field(default="utf-8", max_length=40)
    """Such as gb18030, cp1251 or utf-16."""
    campaign: str = ""
    """A new name lets the same people be enrolled again."""
    examples: int = Field(default=10, ge=0, le=1000)
    """How many rows of each outcome to list."""


@router.post("/flows/{flow}/enrolments", openapi_extra={"requestBody": _BODY})
async def enroll_rows(
    request: Request, caller: Manager, services: AppServices, flow: str, given: Annotated[Enrolling, Query()]
) -> Enrolled:
    """Start the flow for each row of the CSV in the body. Sending a row again enrols no one twice."""
    options = given.model_dump(exclude={"workspace"})
    body = await request.body()
    return await enroll(services, caller.workspace, flow, body, by=caller.actor, file="the request", **options)
