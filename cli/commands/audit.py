"""Show who changed what, newest first."""

from functools import partial

from adapters.mongo.filters import AuditFilter
from adapters.services import Services
from cli.filters import Filters, with_filters
from cli.listing import Limit, print_listing
from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.project import run_with_services
from engine.reports.audit import list_audit


@with_filters
def command(
    filters: Filters[AuditFilter], limit: Limit = None, workspace: Workspace = DEFAULT_WORKSPACE, as_json: Json = False
) -> None:
    async def show(services: Services) -> None:
        read_page = partial(list_audit, services, workspace, filters.read(services.settings, workspace))
        await print_listing(read_page, ("at", "by", "action", "flow", "detail"), limit=limit, as_json=as_json)

    run_with_services(show)
