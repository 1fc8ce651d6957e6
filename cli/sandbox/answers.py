"""How the sandbox's API refuses a call, and answers one in pages."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from genjin.jsondata import JsonObject

Entries = Callable[[int], Iterable[Any]]
"""Gives one entry for each position from the given one on, and None for a position that is not listed."""


class Refusal(Exception):
    def __init__(self, errcode: int) -> None:
        self.errcode = errcode


def require(condition: object, errcode: int) -> None:
    if not condition:
        raise Refusal(errcode)


def paged(name: str, entries: Entries | Sequence[Any], body: JsonObject, *, most: int, usual: int = 0) -> JsonObject:
    """One page. As in WeCom, a `limit` that is missing or too large gives the usual size, and no error."""
    start, size = int(body.get("cursor") or 0), int(body.get("limit") or 0)
    if not 0 < size <= most:
        size = usual or most
    page: list[Any] = []
    for position, entry in enumerate(entries(start) if callable(entries) else entries[start:], start):
        if entry is None:
            continue
        if len(page) == size:
            return {name: page, "next_cursor": str(position)}
        page.append(entry)
    return {name: page, "next_cursor": ""}
