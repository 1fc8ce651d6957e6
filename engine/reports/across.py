"""A listing of several workspaces: one workspace after another, in order of name."""

from collections.abc import Awaitable, Callable, Iterable
from urllib.parse import quote, unquote

from engine.results import InWorkspace, Page
from genjin.errors import InvalidInput


async def page_across[ItemT: InWorkspace](
    workspaces: Iterable[str],
    read_page: Callable[[str, int, str | None], Awaitable[Page[ItemT]]],
    limit: int,
    after: str | None,
) -> Page[ItemT]:
    """`read_page` takes a workspace, a limit and an `after`. Each item is given the name of its workspace."""
    quoted, slash, position = (after or "/").partition("/")
    if not slash:
        raise InvalidInput("`after` is not one that an earlier page gave")
    first = unquote(quoted)
    items: list[ItemT] = []
    for workspace in sorted(name for name in workspaces if name >= first):
        room = limit - len(items)
        # With no room left, one item is still asked for, to learn whether there is a next page.
        page = await read_page(workspace, room or 1, position or None if workspace == first else None)
        if page.items and not room:
            return Page(items=items, next=f"{quote(workspace, safe='')}/")
        items += [item.model_copy(update={"workspace": workspace}) for item in page.items]
        if page.next:
            return Page(items=items, next=f"{quote(workspace, safe='')}/{page.next}")
    return Page(items=items, next=None)
