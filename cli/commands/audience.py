"""Count the customers whom a scheduled flow would start today, with examples.

Exits 1 if more match than the flow's maxAudience allows.
"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from adapters.services import Services
from cli.audience_view import describe_audience
from cli.filters import text_option
from cli.flow_files import is_flow_file
from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.output import print_json, print_table, say
from cli.progress import progress_bars
from cli.project import run_with_services
from cli.publishing import read_flows
from engine.reports.audience import Audience, count_audience, load_drafts
from engine.reports.flows import live_flow
from genjin.errors import InvalidInput
from genjin.times import parse_time


def command(
    subject: Annotated[str, typer.Argument(metavar="FILE|FLOW", help="A flow file, or a published flow's name.")],
    at: Annotated[str | None, text_option("Judge today's records as if it were this time.", metavar="TIME")] = None,
    examples: Annotated[int, typer.Option(min=0, metavar="N", help="How many customers to list.")] = 10,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    if Path(subject).is_dir():
        raise InvalidInput(f"{subject} is a folder: name one flow's file")
    texts = read_flows([Path(subject)]) if Path(subject).exists() or is_flow_file(Path(subject)) else None

    async def count(services: Services) -> Audience:
        [flow] = (
            await load_drafts(services, workspace, texts) if texts else [await live_flow(services, workspace, subject)]
        )
        moment = parse_time(at, services.settings.workspace(workspace).zone) if at else None
        counting = partial(progress, "Counting")
        return await count_audience(services, workspace, flow, at=moment, examples=examples, progress=counting)

    with progress_bars() as progress:
        audience = run_with_services(count)
    (print_json if as_json else _print)(audience)
    if audience.over_limit:
        raise typer.Exit(1)


def _print(audience: Audience) -> None:
    for line in describe_audience(audience):
        say(line)
    if audience.examples:
        say()
        rows = [(each.customer_id, each.name, each.employee_id) for each in audience.examples]
        print_table(("CUSTOMER", "NAME", "EMPLOYEE"), rows, indent="  ")
    if audience.error_examples:
        say()
        errors = [(each.customer_id, each.name, each.error) for each in audience.error_examples]
        print_table(("CUSTOMER", "NAME", "WHY IT CANNOT BE EVALUATED"), errors, indent="  ")
