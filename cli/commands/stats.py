"""Count a flow's instances and messages by version and step, with its goal's conversions, or messages by employee.

--since and --until choose instances by when they started, messages by when they fell due, and refused triggers by
when they happened.
"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from adapters.mongo.catalog import Catalog
from adapters.mongo.filters import StatsFilter
from adapters.services import Services
from cli.filters import Filters, not_blank, with_filters
from cli.goal_view import print_goals
from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.output import note, print_json
from cli.project import run_with_services
from cli.report.terminal import print_employees, print_stats
from engine.reports.employees import employee_stats
from engine.reports.stats import flow_stats
from genjin.errors import InvalidInput


@with_filters
def command(
    filters: Filters[StatsFilter],
    flow: Annotated[
        str | None, typer.Argument(metavar="[FLOW]", callback=not_blank, help="Optional with --by employee.")
    ] = None,
    by: Annotated[Literal["step", "employee"], typer.Option(help="What to count by.")] = "step",
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write a page that draws the flow and counts.")
    ] = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    async def by_employee(services: Services) -> None:
        stats = await employee_stats(services, workspace, flow, filters.read(services.settings, workspace))
        (print_json if as_json else print_employees)(stats)

    async def by_step(services: Services, flow: str) -> None:
        stats = await flow_stats(services, workspace, flow, filters.read(services.settings, workspace))
        if html:
            from cli.report.page import page  # Slow to import.

            catalog = services.get(Catalog)
            flows = {each.version: await catalog.flow(workspace, flow, each.version) for each in stats.versions}
            html.write_text(page(stats, flows), encoding="utf-8")
            note(f"Wrote {html}.")
        if as_json:
            print_json(stats)
        elif not html:
            print_stats(stats)
            print_goals(stats.goals)

    if by == "employee" and html:
        raise InvalidInput("--html draws a flow's steps, so it does not go with --by employee")
    if by == "employee":
        run_with_services(by_employee)
    elif flow:
        run_with_services(lambda services: by_step(services, flow))
    else:
        raise typer.BadParameter("name a flow, or count the messages of all flows with --by employee")
