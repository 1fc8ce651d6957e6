"""Make an earlier version of a flow the live one.

Running instances keep their version. To end those too: genjin cancel --flow FLOW --version N
"""

from typing import Annotated

import typer

from cli.filters import LARGEST_NUMBER
from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.output import print_json, say
from cli.project import operator, run_with_services
from engine.operations.versions import rollback


def command(
    flow: Annotated[str, typer.Argument(metavar="FLOW")],
    version: Annotated[
        int | None,
        typer.Argument(metavar="[VERSION]", min=1, max=LARGEST_NUMBER, help="Default: the one that it replaced."),
    ] = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    result = run_with_services(lambda services: rollback(services, workspace, flow, version, by=operator()))
    if as_json:
        print_json(result)
    elif result.version == result.was:
        say(f"{flow} is at version {result.version} already.")
    else:
        say(f"{flow} now starts on version {result.version}. Instances on version {result.was} stay on it.")
