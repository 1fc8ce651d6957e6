"""Who changed what, and when."""

from typing import Annotated

from fastapi import Query

from adapters.mongo.filters import AuditFilter
from bridge.api.access import AppServices, Reader, api_router
from bridge.api.shapes import Paging, with_filters
from engine.reports import audit
from engine.results import Page

router = api_router("audit")


@with_filters(AuditFilter)
class AuditListing(Paging):
    pass


@router.get("/audit")
async def list_audit(
    caller: Reader, services: AppServices, given: Annotated[AuditListing, Query()]
) -> Page[audit.AuditLine]:
    """Newest first."""
    wanted = given.read_filter(AuditFilter, services, caller.workspace)
    return await audit.list_audit(services, caller.workspace, wanted, limit=given.limit, after=given.after)
