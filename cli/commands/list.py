"""List flow instances or CRM jobs, in order of start."""

from functools import partial

from adapters.mongo.filters import InstanceFilter
from adapters.services import Services
from cli.filters import Filters, with_filters
from cli.listing import Limit, print_listing
from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.project import run_with_services
from engine.reports.instances import list_instances


@with_filters
def command(
    filters: Filters[InstanceFilter],
    limit: Limit = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    async def show(services: Services) -> None:
        wanted = filters.read(services.settings, workspace)
        columns = ("id", *(() if wanted.jobs else ("version",)), "status", "step", "reason")
        await print_listing(partial(list_instances, services, workspace, wanted), columns, limit=limit, as_json=as_json)

    run_with_services(show)
