"""Prints a listing that the engine gives page by page."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cache, partial
from typing import Annotated, Any

import typer

from adapters.services import Services
from cli.filters import Filters
from cli.output import note, print_json, print_table
from engine.reports.across import page_across
from engine.results import Page, Result, to_the_second

_ROWS_IN_A_TABLE = 100
_PAGE = 2000

Limit = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help=f"At most this many. Default: {_ROWS_IN_A_TABLE}, or all with --json."),
]


def pages(
    services: Services, workspaces: str | list[str], listing: Callable[..., Awaitable[Page[Any]]], filters: Filters[Any]
) -> Callable[..., Awaitable[Page[Any]]]:
    """What `print_listing` reads, for one workspace or a list of them. `listing` is such as `list_instances`."""
    # Read once for each workspace, so that a time such as 7d does not move from one page to the next.
    wanted_in = cache(partial(filters.read, services.settings))

    def read_page(workspace: str, limit: int, after: str | None) -> Awaitable[Page[Any]]:
        return listing(services, workspace, wanted_in(workspace), limit=limit, after=after)

    return (
        partial(read_page, workspaces) if isinstance(workspaces, str) else partial(page_across, workspaces, read_page)
    )


async def print_listing(
    read_page: Callable[..., Awaitable[Page[Any]]], columns: Sequence[str], *, limit: int | None, as_json: bool
) -> None:
    """`read_page` takes `limit` and `after`. Each column is a field of the items."""
    most = limit or (None if as_json else _ROWS_IN_A_TABLE)
    items: list[Result] = []
    after = None
    while True:
        page = await read_page(limit=min(_PAGE, most - len(items)) if most else _PAGE, after=after)
        items += page.items
        after = page.next
        if not after or len(items) == most:
            break
    if as_json:
        print_json(items)
    elif items:
        rows = [[_cell(item, name) for name in columns] for item in items]
        print_table([_heading(name) for name in columns], rows)
    else:
        note("None found.")
    if after:
        note(f"There are more than these {len(items)}: add a filter, or raise --limit.")


def _heading(field: str) -> str:
    return field.removesuffix("_id").removesuffix("_at").upper()


def _cell(item: Result, field: str) -> object:
    value = getattr(item, field)
    return to_the_second(value) if field == "at" or field.endswith("_at") else value
