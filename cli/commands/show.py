"""Show one instance: its step, context, next timer, trace and messages."""

from typing import Annotated

import typer

from cli.filters import LARGEST_NUMBER
from cli.instance_view import print_instance
from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.output import print_json
from cli.project import run_with_services
from engine.reports.instances import show_instance


def command(
    instance: Annotated[str, typer.Argument(metavar="ID", help="As `genjin list` prints it.")],
    entry: Annotated[
        int | None, typer.Option(min=1, max=LARGEST_NUMBER, metavar="N", help="An earlier entry. Default: the latest.")
    ] = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    shown = run_with_services(lambda services: show_instance(services, workspace, instance, entry))
    (print_json if as_json else print_instance)(shown)
