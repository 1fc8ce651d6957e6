"""A flow's funnel."""

from typing import Annotated

from fastapi import Query

from adapters.mongo.filters import StatsFilter
from bridge.api.access import AppServices, Reader, api_router
from bridge.api.shapes import GivenInQuery, with_filters
from engine.reports.stats import Stats, flow_stats

router = api_router("flows")


@with_filters(StatsFilter)
class Counted(GivenInQuery):
    pass


@router.get("/flows/{flow}/stats")
async def show_stats(caller: Reader, services: AppServices, flow: str, given: Annotated[Counted, Query()]) -> Stats:
    """`since` and `until` choose instances by when they started, and refusals by when they happened."""
    return await flow_stats(
        services, caller.workspace, flow, given.read_filter(StatsFilter, services, caller.workspace)
    )
