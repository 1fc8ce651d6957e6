"""List, redrive or discard what could not be read, routed or done."""

import sys
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated

import typer

from adapters.mongo.filters import LetterFilter
from adapters.services import Services
from cli.bulk import All, DryRun, OptionalId, change
from cli.filters import Filters, with_filters
from cli.listing import Limit, print_listing
from cli.options import DEFAULT_WORKSPACE, Json, Workspace, Yes
from cli.output import say
from cli.project import operator, run_with_services
from engine.operations.bulk import Changed
from engine.operations.dead_letters import dead_letter_body, discard, list_dead_letters, redrive

command = typer.Typer()


@command.command("list")
@with_filters
def _list(
    filters: Filters[LetterFilter], limit: Limit = None, workspace: Workspace = DEFAULT_WORKSPACE, as_json: Json = False
) -> None:
    """List dead letters with their reasons, oldest first."""

    async def show(services: Services) -> None:
        read_page = partial(list_dead_letters, services, workspace, filters.read(services.settings, workspace))
        await print_listing(read_page, ("id", "at", "kind", "type", "reason"), limit=limit, as_json=as_json)

    run_with_services(show)


def _changing(operation: Callable[..., Awaitable[Changed]], verb: str, done: str) -> Callable[..., None]:
    @with_filters
    def run(
        filters: Filters[LetterFilter],
        letter: OptionalId = None,
        everything: All = False,
        dry_run: DryRun = False,
        yes: Yes = False,
        workspace: Workspace = DEFAULT_WORKSPACE,
        as_json: Json = False,
    ) -> None:
        change(
            operation,
            letter,
            filters,
            words=(verb, done, "dead letter"),
            workspace=workspace,
            everything=everything,
            dry_run=dry_run,
            yes=yes,
            as_json=as_json,
        )

    return run


command.command("redrive", help="Try them again, by id or by filter.")(_changing(redrive, "Redrive", "Redrove"))
command.command("discard", help="Give them up, by id or by filter.")(_changing(discard, "Discard", "Discarded"))


@command.command("body")
def _body(letter: Annotated[str, typer.Argument(metavar="ID")], workspace: Workspace = DEFAULT_WORKSPACE) -> None:
    """Print the message itself. It may hold secrets, so this is audited."""
    body = run_with_services(lambda services: dead_letter_body(services, workspace, letter, by=operator()))
    if sys.stdout.isatty():
        say(body.decode(errors="backslashreplace"))
    else:
        sys.stdout.buffer.write(body)
