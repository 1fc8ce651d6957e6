"""What changes by id and by filter share."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import asdict
from typing import TypeVar

from adapters.background import for_each
from adapters.mongo.filters import InstanceFilter, LetterFilter
from genjin.errors import Conflict
from genjin.jsondata import JsonObject

ItemT = TypeVar("ItemT")

_AT_ONCE = 20
_MOST_REFUSALS_LISTED = 100


def changed(matched: int, count: int, refused: Sequence[str] = ()) -> JsonObject:
    return {"matched": matched, "changed": count, "refused": list(refused)}


def describe(wanted: InstanceFilter | LetterFilter) -> str:
    """For the audit."""
    return ", ".join(f"{name}={value}" for name, value in asdict(wanted).items() if value) or "all"


async def change_each(pages: AsyncIterator[list[ItemT]], change: Callable[[ItemT], Awaitable[None]]) -> JsonObject:
    """One that is refused does not stop the others. `refused` gives the first reasons."""
    matched = made = 0
    refused: list[str] = []

    async def try_to_change(item: ItemT) -> None:
        nonlocal made
        try:
            await change(item)
            made += 1
        except Conflict as error:
            if len(refused) < _MOST_REFUSALS_LISTED:
                refused.append(str(error))

    async for page in pages:
        matched += len(page)
        await for_each(page, try_to_change, at_once=_AT_ONCE)
    return changed(matched, made, refused)
