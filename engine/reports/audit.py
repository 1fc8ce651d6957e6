"""Who changed what, and when."""

from pydantic import Field

from adapters.mongo.audit import Audit
from adapters.mongo.filters import AuditFilter
from adapters.services import Services
from engine.results import Page, Result, Time
from genjin.times import format_time


class AuditLine(Result):
    at: Time
    by: str = Field(description="`api:` and a token's subject, or `cli:` and a user's name.")
    action: str
    flow: str | None
    detail: str


async def list_audit(
    services: Services, workspace: str, wanted: AuditFilter, *, limit: int = 100, after: str | None = None
) -> Page[AuditLine]:
    """Newest first."""
    zone = services.settings.workspace(workspace).zone
    entries, following = await services.get(Audit).page(workspace, wanted, limit=limit, after=after)
    lines = [AuditLine.model_validate(dict(entry) | {"at": format_time(entry.at, zone)}) for entry in entries]
    return Page(items=lines, next=following)
