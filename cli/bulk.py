"""Changes one thing by its id, or many by a filter. Many are counted first, and changed only once the person agrees."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Annotated

import typer

from adapters.mongo.filters import InstanceFilter, LetterFilter
from adapters.mongo.workspaces import Workspaces
from adapters.services import Services
from cli.filters import Filters, not_blank
from cli.options import DEFAULT_WORKSPACE, confirm, one_or_all
from cli.output import counted, note, print_json, say
from cli.project import operator, run_with_services
from engine.operations.bulk import Changed, total, up_to_now
from genjin.errors import InvalidInput

OptionalId = Annotated[str | None, typer.Argument(metavar="[ID]", callback=not_blank)]
All = Annotated[bool, typer.Option("--all", help="With no filter: every one in the workspace.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only count.")]


def change[FilterT: (InstanceFilter, LetterFilter)](
    operation: Callable[..., Awaitable[Changed]],
    one: str | None,
    filters: Filters[FilterT],
    *,
    words: tuple[str, str, str],
    workspace: str | None,
    all_workspaces: bool = False,
    everything: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """`one` is an id. `words` are such as ("Cancel", "Cancelled", "instance")."""
    verb, done, noun = words
    only = one_or_all(workspace, all_workspaces)
    # Each workspace has a filter of its own, since a time is read in its zone.
    chosen: dict[str, FilterT] = {}

    async def begin(services: Services) -> Changed:
        """Make a change by id at once. For a change by filter, only count."""
        wanted = filters.read(services.settings, only or DEFAULT_WORKSPACE)
        _require_one_or_many(one, everything or wanted.is_narrowed(), noun)
        known, is_letter = services.get(Workspaces), isinstance(wanted, LetterFilter)
        if one:
            home = workspace or await (known.of_dead_letter if is_letter else known.of_instance)(one)
            return await operation(services, home, replace(wanted, id=one), by=operator(), dry_run=dry_run)
        counts = []
        for name in [only] if only else await (known.with_dead_letters if is_letter else known.with_instances)():
            wanted = up_to_now(filters.read(services.settings, name))
            if (count := await operation(services, name, wanted, by=operator(), dry_run=True)).matched:
                chosen[name] = wanted
                counts.append(count)
        return total(counts)

    async def finish(services: Services) -> Changed:
        return total([await operation(services, *each, by=operator(), dry_run=False) for each in chosen.items()])

    result: Changed = run_with_services(begin)
    if chosen and not dry_run:
        found = counted(result.matched, noun) + (f" in {counted(len(chosen), 'workspace')}" if all_workspaces else "")
        if yes:
            note(f"Found {found}.")
        confirm(f"{verb} {found}?", yes=yes)
        result = run_with_services(finish)
    if as_json:
        print_json(result)
    elif dry_run or not result.matched:
        say(f"Found {counted(result.matched, noun)}. Nothing was changed.")
    else:
        say(f"{done} {one or counted(result.changed, noun)}.")
    if result.refused:
        note("\n  ".join([f"{result.matched - result.changed} refused:", *result.refused]))
        raise typer.Exit(1)


def _require_one_or_many(one: str | None, chooses_many: bool, noun: str) -> None:
    if one and chooses_many:
        raise InvalidInput("give an id or a filter, not both")
    if not (one or chooses_many):
        raise InvalidInput(f"name the {noun} by its id, or choose many with a filter (see --help) or --all")
