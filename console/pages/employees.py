"""What became of each employee's messages, and who is behind."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fastapi import APIRouter
from starlette.responses import Response

from adapters.mongo.filters import MessageFilter, StatsFilter
from console.access import Reader, Visit
from console.counting import counted
from console.labels import label
from console.lists import PAGE_SIZE, Period, after, csv_file, read_filter, start_of
from console.names import Names
from console.pages.messages import message_list
from console.rendering import render
from engine.reports.attention import WaitingTasks, waiting_tasks
from engine.reports.employees import EmployeeCounts, employee_stats
from engine.results import Page
from genjin.durations import MINUTE
from genjin.machine.messages import MESSAGE_STATUSES

router = APIRouter()


@dataclass(frozen=True)
class Row:
    id: str
    counts: EmployeeCounts
    waiting: WaitingTasks | None
    is_behind: bool
    """A task has waited too long for them, or one that fell due today was never sent."""

    def count(self, status: str) -> int:
        return self.counts.messages.get(status, 0)


@router.get("/employees")
async def employees(visit: Reader, period: Period = "today", q: str = "") -> Response:
    rows = await counted(visit, "employees", period, count=partial(_rows, visit, period))
    names = await Names.of(visit, employees=(row.id for row in rows.value or ()))
    found = _matching(rows.value or [], names, q)
    start = int(position) if (position := (after(visit) or "")[:9]).isdecimal() else 0
    end = start + PAGE_SIZE
    page: Page[Any] = Page(items=found[start:end], next=str(end) if end < len(found) else None)
    behind = sum(row.is_behind for row in found)
    return render(visit, "employees.html", rows=rows, page=page, behind=behind, names=names, period=period)


@router.get("/employees.csv")
async def export(visit: Reader, period: Period = "today", q: str = "") -> Response:
    rows, _ = await _rows(visit, period), visit.gettext
    names = await Names.of(visit, employees=(row.id for row in rows))

    async def pages() -> AsyncIterator[list[Row]]:
        yield _matching(rows, names, q)

    def minutes(row: Row) -> float | None:
        median = row.counts.median_time_to_send_ms
        return None if median is None else round(median / MINUTE, 1)

    return await csv_file(
        "employees",
        pages(),
        {
            _("Employee"): lambda row: names.employee(row.id),
            "employeeId": lambda row: row.id,
            _("Messages due"): lambda row: row.counts.total,
            **{label(visit.language, each, "status"): partial(Row.count, status=each) for each in MESSAGE_STATUSES},
            _("Usual minutes to send"): minutes,
            _("Behind"): lambda row: row.is_behind,
        },
    )


@router.get("/employee")
async def employee(visit: Reader, employee: str, period: Period = "7d") -> Response:
    rows = await counted(visit, "employee", employee, period, count=partial(_rows, visit, period, employee))
    wanted = replace(read_filter(visit, MessageFilter), employee=employee, since=start_of(visit, period))
    return render(visit, "employee.html", **await message_list(visit, wanted), rows=rows, period=period)


async def _rows(visit: Visit, period: Period, only: str | None = None) -> list[Row]:
    """Those who are behind come first."""

    async def counts_in(period: Period) -> dict[str, EmployeeCounts]:
        wanted = StatsFilter(since=start_of(visit, period))
        stats = await employee_stats(visit.services, visit.workspace, None, wanted, employee=only)
        return {each.employee_id.lower(): each for each in stats.employees if each.employee_id}

    counts, waiting = await counts_in(period), await waiting_tasks(visit.services, visit.workspace, only)
    today = counts if period == "today" else await counts_in("today")
    rows = []
    for key in counts.keys() | waiting.keys():
        own = counts.get(key) or EmployeeCounts(employee_id=key, total=0, messages={}, median_time_to_send_ms=None)
        is_behind = (key in waiting and waiting[key].is_behind) or (key in today and "unsent" in today[key].messages)
        rows.append(Row(own.employee_id or key, own, waiting.get(key), is_behind))
    return sorted(rows, key=lambda row: (not row.is_behind, -row.count("unsent"), row.id))


def _matching(rows: list[Row], names: Names, text: str) -> list[Row]:
    return [row for row in rows if text.strip().casefold() in f"{row.id}\n{names.employee(row.id)}".casefold()]
