"""Show one instance: its step, context, next timer, trace and messages."""

from typing import Annotated

import typer

from adapters.mongo.workspaces import Workspaces
from adapters.services import Services
from cli.filters import LARGEST_NUMBER
from cli.instance_view import print_instance
from cli.options import Json, WorkspaceOfId
from cli.output import print_json
from cli.project import run_with_services
from engine.reports.instances import show_instance


def command(
    instance: Annotated[str, typer.Argument(metavar="ID", help="As `genjin list` prints it.")],
    entry: Annotated[
        int | None, typer.Option(min=1, max=LARGEST_NUMBER, metavar="N", help="An earlier entry. Default: the latest.")
    ] = None,
    workspace: WorkspaceOfId = None,
    as_json: Json = False,
) -> None:
    async def show(services: Services) -> None:
        home = workspace or await services.get(Workspaces).of_instance(instance)
        (print_json if as_json else print_instance)(await show_instance(services, home, instance, entry))

    run_with_services(show)
