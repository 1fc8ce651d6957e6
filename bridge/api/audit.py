"""Who changed what, and when."""

from typing import Annotated, Any

from fastapi import Query

from bridge.api.access import AppServices, Reader, api_router
from bridge.api.shapes import Answer, Page, Paging, Period
from engine.operations import versions

router = api_router("audit")


class AuditListing(Period, Paging):
    flow: str | None = None


class AuditEntry(Answer):
    at: str
    by: str
    """`api:` and a token's subject, or `cli:` and a user's name."""
    action: str
    flow: str | None
    detail: str


@router.get("/audit", response_model=Page[AuditEntry])
async def list_audit(caller: Reader, services: AppServices, given: Annotated[AuditListing, Query()]) -> Any:
    """Newest first."""
    since, until = given.bounds(services, caller)
    return await versions.list_audit(
        services, caller.workspace, flow=given.flow, since=since, until=until, limit=given.limit, after=given.after
    )
