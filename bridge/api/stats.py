"""Counts by step and by employee."""

from typing import Annotated

from fastapi import Query

from adapters.mongo.filters import StatsFilter
from bridge.api.access import AppServices, Reader, api_router
from bridge.api.shapes import GivenInQuery, with_filters
from engine.reports.employees import EmployeeStats, employee_stats
from engine.reports.stats import Stats, flow_stats

router = api_router("flows")


@with_filters(StatsFilter)
class Counted(GivenInQuery):
    pass


class CountedByEmployee(Counted):
    flow: str | None = None
    """Default: all flows."""


@router.get("/flows/{flow}/stats")
async def show_stats(caller: Reader, services: AppServices, flow: str, given: Annotated[Counted, Query()]) -> Stats:
    """`since` and `until` choose instances by their start, messages by `dueAt`, and refusals by their time."""
    wanted = given.read_filter(StatsFilter, services, caller.workspace)
    return await flow_stats(services, caller.workspace, flow, wanted)


@router.get("/stats/employees")
async def show_employee_stats(
    caller: Reader, services: AppServices, given: Annotated[CountedByEmployee, Query()]
) -> EmployeeStats:
    """Each employee's messages by status, and their median time to send. `since` and `until` bound `dueAt`."""
    wanted = given.read_filter(StatsFilter, services, caller.workspace)
    return await employee_stats(services, caller.workspace, given.flow, wanted)
