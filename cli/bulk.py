"""A change to one thing by its id, or to many by a filter: counted first, and made only once confirmed."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict, replace
from typing import Annotated, TypeVar

import typer

from adapters.clock import now_ms
from adapters.mongo.filters import InstanceFilter, LetterFilter
from adapters.services import Services
from cli.options import confirm
from cli.output import counted, note, print_json, say
from cli.project import run_with_services
from genjin.errors import InvalidInput
from genjin.jsondata import JsonObject

FilterT = TypeVar("FilterT", InstanceFilter, LetterFilter)

All = Annotated[bool, typer.Option("--all", help="With no filter: every one in the workspace.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only count.")]


def change(
    operation: Callable[[Services, FilterT, bool], Awaitable[JsonObject]],
    wanted: FilterT,
    *,
    words: tuple[str, str, str],
    everything: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """`operation` is told whether it is a dry run. `words` are such as ("Cancel", "Cancelled", "instance")."""
    verb, done, noun = words
    is_filtered = any(
        value is not None and value is not False for name, value in asdict(wanted).items() if name not in ("id", "jobs")
    )
    if wanted.id is not None and (is_filtered or everything):
        raise InvalidInput("give an id or a filter, not both")
    if wanted.id is None and not (is_filtered or everything):
        raise InvalidInput(f"name the {noun} by its id, or choose many with a filter (see --help) or --all")

    async def count(services: Services) -> JsonObject:
        nonlocal wanted
        # What arrives while the person reads the count was not in it.
        wanted = replace(wanted, until=min(wanted.until or now_ms() + 1, now_ms() + 1))
        return await operation(services, wanted, True)

    def run(only_count: bool) -> JsonObject:
        return run_with_services(lambda services: operation(services, wanted, only_count))

    result: JsonObject = run_with_services(count) if wanted.id is None else run(dry_run)
    if wanted.id is None and result["matched"] and not dry_run:
        if yes:
            note(f"Found {counted(result['matched'], noun)}.")
        confirm(f"{verb} {counted(result['matched'], noun)}?", yes=yes)
        result = run(False)
    if as_json:
        print_json(result)
    elif dry_run or not result["matched"]:
        say(f"Found {counted(result['matched'], noun)}. Nothing was changed.")
    else:
        say(f"{done} {wanted.id or counted(result['changed'], noun)}.")
    if result["refused"]:
        note("\n  ".join([f"{result['matched'] - result['changed']} refused:", *result["refused"]]))
        raise typer.Exit(1)
