"""Prints a listing that the engine gives page by page."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated

import typer

from cli.instance_view import clock
from cli.output import note, print_json, print_table
from genjin.jsondata import JsonObject

_ROWS_IN_A_TABLE = 100
_PAGE = 2000

Limit = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help=f"At most this many. Default: {_ROWS_IN_A_TABLE}, or all with --json."),
]


async def print_listing(
    read_page: Callable[..., Awaitable[JsonObject]], columns: Sequence[str], *, limit: int | None, as_json: bool
) -> None:
    """`read_page(limit=, after=)` gives `{items, next}`."""
    most = limit or (None if as_json else _ROWS_IN_A_TABLE)
    items: list[JsonObject] = []
    after = None
    while True:
        page = await read_page(limit=min(_PAGE, most - len(items)) if most else _PAGE, after=after)
        items += page["items"]
        after = page["next"]
        if not after or len(items) == most:
            break
    if as_json:
        print_json(items)
    elif items:
        rows = [[clock(item[name]) if name == "at" else item[name] for name in columns] for item in items]
        print_table([name.upper() for name in columns], rows)
    else:
        note("None found.")
    if after:
        note(f"There are more than these {len(items)}: add a filter, or raise --limit.")
