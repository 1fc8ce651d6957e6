"""List flow instances or CRM jobs, in order of start."""

from adapters.mongo.filters import InstanceFilter
from adapters.mongo.workspaces import Workspaces
from adapters.services import Services
from cli.filters import Filters, with_filters
from cli.listing import Limit, pages, print_listing
from cli.options import AllWorkspaces, Json, OptionalWorkspace, one_or_all
from cli.project import run_with_services
from engine.reports.instances import list_instances


@with_filters
def command(
    filters: Filters[InstanceFilter],
    limit: Limit = None,
    workspace: OptionalWorkspace = None,
    all_workspaces: AllWorkspaces = False,
    as_json: Json = False,
) -> None:
    only = one_or_all(workspace, all_workspaces)
    columns = ("id", *(() if filters.written["jobs"] else ("version",)), "status", "step", "reason")

    async def show(services: Services) -> None:
        workspaces = only or await services.get(Workspaces).with_instances()
        await print_listing(pages(services, workspaces, list_instances, filters), columns, limit=limit, as_json=as_json)

    run_with_services(show)
