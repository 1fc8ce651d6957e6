"""Answer an instance's askApproval, in the place of the person asked."""

from typing import Annotated

import typer

from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.output import print_json, say
from cli.project import operator, run_with_services
from engine.operations.instances import approve


def command(
    instance: Annotated[str, typer.Argument(metavar="ID")],
    choice: Annotated[str, typer.Argument(metavar="CHOICE", help="One of the step's options.")],
    step: Annotated[str | None, typer.Option(metavar="ID", help="Which, if it waits for several.")] = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    result = run_with_services(
        lambda services: approve(services, workspace, instance, choice, by=operator(), step=step)
    )
    if as_json:
        print_json(result)
    else:
        say(f"Answered {result.step} of {instance} with {choice}.")
