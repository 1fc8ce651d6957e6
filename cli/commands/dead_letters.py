"""List, redrive or discard what could not be read, routed or done."""

import sys
from collections.abc import Awaitable, Callable
from typing import Annotated

import typer

from adapters.mongo.filters import LetterFilter
from adapters.mongo.workspaces import Workspaces
from adapters.services import Services
from cli.bulk import All, DryRun, OptionalId, change
from cli.filters import Filters, with_filters
from cli.listing import Limit, pages, print_listing
from cli.options import AllWorkspaces, Json, OptionalWorkspace, WorkspaceOfId, Yes, one_or_all
from cli.output import say
from cli.project import operator, run_with_services
from engine.operations.bulk import Changed
from engine.operations.dead_letters import dead_letter_body, discard, list_dead_letters, redrive

command = typer.Typer()


@command.command("list")
@with_filters
def _list(
    filters: Filters[LetterFilter],
    limit: Limit = None,
    workspace: OptionalWorkspace = None,
    all_workspaces: AllWorkspaces = False,
    as_json: Json = False,
) -> None:
    """List dead letters with their reasons, oldest first."""
    only = one_or_all(workspace, all_workspaces)
    columns = (*(() if only else ("workspace",)), "id", "at", "kind", "type", "reason")

    async def show(services: Services) -> None:
        read_page = pages(
            services, only or await services.get(Workspaces).with_dead_letters(), list_dead_letters, filters
        )
        await print_listing(read_page, columns, limit=limit, as_json=as_json)

    run_with_services(show)


def _changing(operation: Callable[..., Awaitable[Changed]], verb: str, done: str) -> Callable[..., None]:
    @with_filters
    def run(
        filters: Filters[LetterFilter],
        letter: OptionalId = None,
        everything: All = False,
        dry_run: DryRun = False,
        yes: Yes = False,
        workspace: WorkspaceOfId = None,
        all_workspaces: AllWorkspaces = False,
        as_json: Json = False,
    ) -> None:
        change(
            operation,
            letter,
            filters,
            words=(verb, done, "dead letter"),
            workspace=workspace,
            all_workspaces=all_workspaces,
            everything=everything,
            dry_run=dry_run,
            yes=yes,
            as_json=as_json,
        )

    return run


command.command("redrive", help="Try them again, by id or by filter.")(_changing(redrive, "Redrive", "Redrove"))
command.command("discard", help="Give them up, by id or by filter.")(_changing(discard, "Discard", "Discarded"))


@command.command("body")
def _body(letter: Annotated[str, typer.Argument(metavar="ID")], workspace: WorkspaceOfId = None) -> None:
    """Print the message itself. It may hold secrets, so this is audited."""

    async def read(services: Services) -> bytes:
        home = workspace or await services.get(Workspaces).of_dead_letter(letter)
        return await dead_letter_body(services, home, letter, by=operator())

    body = run_with_services(read)
    if sys.stdout.isatty():
        say(body.decode(errors="backslashreplace"))
    else:
        sys.stdout.buffer.write(body)
