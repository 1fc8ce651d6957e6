"""What the lists share: their filters, their pages, and their export to CSV."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal

from starlette.responses import Response, StreamingResponse

from adapters.clock import now_ms
from adapters.mongo.filters import Filter
from console.access import Visit
from engine.results import Page
from genjin.errors import InvalidInput
from genjin.lists.writer import BYTE_ORDER_MARK, csv_lines
from genjin.times import from_ms, parse_time, to_ms

PAGE_SIZE = 50
EXPORT_PAGE_SIZE = 1000

Period = Literal["today", "7d", "30d", "all"]
_DAYS = {"today": 1, "7d": 7, "30d": 30}


def start_of(visit: Visit, period: str) -> int | None:
    """A period is whole days in the workspace's zone, up to and including today."""
    if period not in _DAYS:
        return None
    midnight = from_ms(now_ms(), visit.zone).replace(hour=0, minute=0, second=0, microsecond=0)
    return to_ms(midnight - timedelta(days=_DAYS[period] - 1))


def read_filter[FilterT: Filter](visit: Visit, kind: type[FilterT]) -> FilterT:
    """From the address. A form sends its empty fields too, and they mean no criterion."""
    written: dict[str, Any] = {name: value for name, value in visit.request.query_params.items() if value.strip()}
    for name in written.keys() & {"jobs", "unknown", "stuck"}:
        written[name] = written[name] == "true"
    if version := written.get("version"):
        if not (version.isascii() and version.isdecimal() and len(version) < 10):
            raise InvalidInput(visit.gettext("The value of %(field)s is missing or not valid.", field="version"))
        written["version"] = int(version)
    wanted = kind.read(written, lambda text: parse_time(text, visit.zone))
    return replace(wanted, since=wanted.since or start_of(visit, written.get("period", "all")))


def after(visit: Visit) -> str | None:
    return visit.request.query_params.get("after") or None


async def every_page[ItemT](read: Callable[..., Awaitable[Page[ItemT]]]) -> AsyncIterator[list[ItemT]]:
    page = await read(limit=EXPORT_PAGE_SIZE)
    yield page.items
    while page.next:
        page = await read(limit=EXPORT_PAGE_SIZE, after=page.next)
        yield page.items


async def csv_file[ItemT](
    name: str, pages: AsyncIterator[Sequence[ItemT]], columns: Mapping[str, Callable[[ItemT], object]]
) -> Response:
    """`columns` has each heading, and what gives its cell."""

    async def parts() -> AsyncIterator[str]:
        header = BYTE_ORDER_MARK + csv_lines([list(columns)])
        async for page in pages:
            yield header + csv_lines([cell(item) for cell in columns.values()] for item in page)
            header = ""

    return await download(name, parts())


async def download(name: str, parts: AsyncIterator[str]) -> Response:
    # Until the first part is made, a failure can still be answered with a page that explains it.
    first = await anext(parts)

    async def whole() -> AsyncIterator[str]:
        yield first
        async for part in parts:
            yield part

    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return StreamingResponse(whole(), media_type="text/csv", headers=headers)
