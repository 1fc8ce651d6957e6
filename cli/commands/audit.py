"""Show who changed what, newest first."""

from functools import partial

from adapters.services import Services
from cli.filters import Flow, Since, Until, period
from cli.listing import Limit, print_listing
from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.project import run_with_services
from engine.operations.versions import list_audit


def command(
    flow: Flow = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    async def show(services: Services) -> None:
        first, last = period(services.settings, workspace, since, until)
        read_page = partial(list_audit, services, workspace, flow=flow, since=first, until=last)
        await print_listing(read_page, ("at", "by", "action", "flow", "detail"), limit=limit, as_json=as_json)

    run_with_services(show)
