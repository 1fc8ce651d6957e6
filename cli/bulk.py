"""A change to one thing by its id, or to many by a filter: counted first, and made only once confirmed."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Annotated, TypeVar

import typer

from adapters.mongo.filters import InstanceFilter, LetterFilter
from adapters.services import Services
from cli.filters import Filters, not_blank
from cli.options import confirm
from cli.output import counted, note, print_json, say
from cli.project import operator, run_with_services
from engine.operations.bulk import Changed, up_to_now
from genjin.errors import InvalidInput

FilterT = TypeVar("FilterT", InstanceFilter, LetterFilter)

OptionalId = Annotated[str | None, typer.Argument(metavar="[ID]", callback=not_blank)]
All = Annotated[bool, typer.Option("--all", help="With no filter: every one in the workspace.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only count.")]


def change(
    operation: Callable[..., Awaitable[Changed]],
    one: str | None,
    filters: Filters[FilterT],
    *,
    words: tuple[str, str, str],
    workspace: str,
    everything: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """`one` is an id. `words` are such as ("Cancel", "Cancelled", "instance")."""
    verb, done, noun = words

    async def choose(services: Services) -> FilterT:
        wanted = filters.read(services.settings, workspace)
        chooses_many = everything or wanted.is_narrowed()
        if one and chooses_many:
            raise InvalidInput("give an id or a filter, not both")
        if not (one or chooses_many):
            raise InvalidInput(f"name the {noun} by its id, or choose many with a filter (see --help) or --all")
        return replace(wanted, id=one) if one else up_to_now(wanted)

    async def begin(services: Services) -> tuple[FilterT, Changed]:
        """Make a change by id at once, and only count for a change by filter."""
        wanted = await choose(services)
        return wanted, await operation(services, workspace, wanted, by=operator(), dry_run=dry_run or not one)

    result: Changed
    wanted, result = run_with_services(begin)
    if not one and result.matched and not dry_run:
        if yes:
            note(f"Found {counted(result.matched, noun)}.")
        confirm(f"{verb} {counted(result.matched, noun)}?", yes=yes)
        result = run_with_services(
            lambda services: operation(services, workspace, wanted, by=operator(), dry_run=False)
        )
    if as_json:
        print_json(result)
    elif dry_run or not result.matched:
        say(f"Found {counted(result.matched, noun)}. Nothing was changed.")
    else:
        say(f"{done} {one or counted(result.changed, noun)}.")
    if result.refused:
        note("\n  ".join([f"{result.matched - result.changed} refused:", *result.refused]))
        raise typer.Exit(1)
