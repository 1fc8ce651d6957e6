"""List flow instances or CRM jobs, in order of start."""

from functools import partial
from typing import Annotated

import typer

from adapters.mongo.filters import InstanceFilter
from adapters.services import Services
from cli.filters import Customer, Flow, Jobs, Since, Status, Step, Until, Version, period
from cli.listing import Limit, print_listing
from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.project import run_with_services
from engine.reports.instances import list_instances


def command(
    flow: Flow = None,
    version: Version = None,
    status: Status = None,
    step: Step = None,
    customer: Customer = None,
    since: Since = None,
    until: Until = None,
    jobs: Jobs = False,
    unknown: Annotated[
        bool, typer.Option("--unknown", help="Only those with a message that may have gone out.")
    ] = False,
    stuck: Annotated[bool, typer.Option("--stuck", help="Only those that cannot move until somebody acts.")] = False,
    limit: Limit = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    async def show(services: Services) -> None:
        first, last = period(services.settings, workspace, since, until)
        wanted = InstanceFilter(
            flow=flow,
            version=version,
            status=status,
            step=step,
            customer=customer,
            since=first,
            until=last,
            jobs=jobs,
            unknown=unknown,
            stuck=stuck,
        )
        columns = ("id", *(() if jobs else ("version",)), "status", "step", "reason")
        await print_listing(partial(list_instances, services, workspace, wanted), columns, limit=limit, as_json=as_json)

    run_with_services(show)
