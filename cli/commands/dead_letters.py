"""List, redrive or discard what could not be read, routed or done."""

import sys
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Literal

import typer

from adapters.mongo.filters import LetterFilter
from adapters.services import Services
from cli.bulk import All, DryRun, change
from cli.filters import Since, Until, not_blank, period, text_option
from cli.listing import Limit, print_listing
from cli.options import DEFAULT_WORKSPACE, Json, Workspace, Yes
from cli.output import say
from cli.project import operator, project_settings, run_with_services
from engine.operations.dead_letters import dead_letter_body, discard, list_dead_letters, redrive
from genjin.jsondata import JsonObject

command = typer.Typer()

_Kind = Annotated[
    Literal["message", "job", "event"] | None,
    typer.Option(help="A message that could not be read, a job that failed, or an event that could not be routed."),
]
_Type = Annotated[str | None, text_option("Only this type, such as requestUrl.", "--type", metavar="NAME")]


@command.command("list")
def _list(
    kind: _Kind = None,
    of_type: _Type = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    """List dead letters with their reasons, oldest first."""

    async def show(services: Services) -> None:
        first, last = period(services.settings, workspace, since, until)
        wanted = LetterFilter(kind=kind, type=of_type, since=first, until=last)
        read_page = partial(list_dead_letters, services, workspace, wanted)
        await print_listing(read_page, ("id", "at", "kind", "type", "reason"), limit=limit, as_json=as_json)

    run_with_services(show)


def _changing(operation: Callable[..., Awaitable[JsonObject]], verb: str, done: str) -> Callable[..., None]:
    def run(
        letter: Annotated[str | None, typer.Argument(metavar="[ID]", callback=not_blank)] = None,
        kind: _Kind = None,
        of_type: _Type = None,
        since: Since = None,
        until: Until = None,
        everything: All = False,
        dry_run: DryRun = False,
        yes: Yes = False,
        workspace: Workspace = DEFAULT_WORKSPACE,
        as_json: Json = False,
    ) -> None:
        first, last = period(project_settings(), workspace, since, until)
        change(
            lambda services, wanted, dry: operation(services, workspace, wanted, by=operator(), dry_run=dry),
            LetterFilter(id=letter, kind=kind, type=of_type, since=first, until=last),
            words=(verb, done, "dead letter"),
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
