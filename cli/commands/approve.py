"""Answer an instance's askApproval, in the place of the person asked."""

from typing import Annotated

import typer

from adapters.mongo.workspaces import Workspaces
from adapters.services import Services
from cli.options import Json, WorkspaceOfId
from cli.output import print_json, say
from cli.project import operator, run_with_services
from engine.operations.instances import Approved, approve


def command(
    instance: Annotated[str, typer.Argument(metavar="ID")],
    choice: Annotated[str, typer.Argument(metavar="CHOICE", help="One of the step's options.")],
    step: Annotated[str | None, typer.Option(metavar="ID", help="Which, if it waits for several.")] = None,
    workspace: WorkspaceOfId = None,
    as_json: Json = False,
) -> None:
    async def answer(services: Services) -> Approved:
        home = workspace or await services.get(Workspaces).of_instance(instance)
        return await approve(services, home, instance, choice, by=operator(), step=step)

    result = run_with_services(answer)
    if as_json:
        print_json(result)
    else:
        say(f"Answered {result.step} of {instance} with {choice}.")
