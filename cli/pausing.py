"""What `pause` and `resume` share."""

from typing import Annotated

import typer

from cli.output import print_json, say
from cli.project import operator, run_with_services
from engine.operations.versions import set_paused
from engine.reports.flows import list_flows
from genjin.errors import InvalidInput

FlowName = Annotated[str | None, typer.Argument(metavar="[FLOW]")]
WholeWorkspace = Annotated[bool, typer.Option("--all", help="The whole workspace.")]


def switch(flow: str | None, *, everything: bool, paused: bool, workspace: str, as_json: bool) -> None:
    if (flow is not None) == everything:
        raise InvalidInput("name one flow, or the whole workspace with --all")
    result = run_with_services(lambda services: set_paused(services, workspace, flow, paused, by=operator()))
    subject = flow or f"the workspace {workspace}"
    if as_json:
        print_json(result)
    elif paused:
        say(f"Paused {subject}: triggers start nothing, and actions are held.")
    else:
        say(f"Resumed {subject}.")
        flows = run_with_services(lambda services: list_flows(services, workspace)) if everything else []
        if still := [each.flow for each in flows if each.paused]:
            say(f"Still paused by name: {', '.join(still)}")
