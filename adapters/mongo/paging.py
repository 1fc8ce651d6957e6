"""Pages that cost the same however far into a listing they are."""

from collections.abc import Mapping

from adapters.mongo.connection import Collection, Document
from genjin.errors import InvalidInput


def equal(**values: object) -> Document:
    """A query for the values that are given."""
    return {field: value for field, value in values.items() if value is not None}


def between(field: str, since: int | None, until: int | None) -> Document:
    bounds = {name: time for name, time in (("$gte", since), ("$lt", until)) if time is not None}
    return {field: bounds} if bounds else {}


async def page(
    collection: Collection,
    query: Document,
    projection: Mapping[str, bool] | None,
    *,
    by: str,
    limit: int,
    after: str | None,
    newest_first: bool = False,
) -> tuple[list[Document], str | None]:
    """Documents in the order of the time `by`, and what to pass as `after` for the next page, if there is one."""
    beyond, direction = ("$lt", -1) if newest_first else ("$gt", 1)
    queries = [query]
    if after:
        time, _, last = after.partition("_")
        if not (time.isascii() and time.isdecimal() and len(time) < 16 and last):
            raise InvalidInput("`after` is not one that an earlier page gave")
        # Thousands can share one time, as in a batch. One query for the rest and the later ones would read them all.
        same_time, other_times = {by: int(time), "_id": {beyond: last}}, {by: {beyond: int(time)}}
        queries = [{"$and": [query, part]} for part in (same_time, other_times)]
    order = [(by, direction), ("_id", direction)]
    found: list[Document] = []
    for each in queries:
        if len(found) <= limit:
            found += await collection.find(each, projection, sort=order, limit=limit + 1 - len(found)).to_list(None)
    return found[:limit], f"{found[limit - 1][by]}_{found[limit - 1]['_id']}" if len(found) > limit else None
