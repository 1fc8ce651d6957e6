"""The first page of a workspace: what needs attention, and its messages over time."""

from datetime import timedelta
from typing import Literal

from fastapi import APIRouter
from starlette.responses import Response

from adapters.clock import now_ms
from adapters.mongo.console_work import ConsoleWork
from adapters.mongo.filters import MessageFilter
from adapters.mongo.message_search import MessageSearch
from console.access import Reader
from console.counting import counted
from console.graph.chart import STACKED, Chart, chart_of
from console.labels import WORK
from console.lists import start_of
from console.names import Names
from console.rendering import render
from engine.reports.attention import Attention, needing_attention
from engine.reports.flows import FlowSummary, list_flows
from genjin.times import from_ms, to_ms

router = APIRouter()


@router.get("/")
async def overview(visit: Reader, period: Literal["today", "7d", "30d"] = "7d") -> Response:
    services, workspace, zone = visit.services, visit.workspace, visit.zone
    since = start_of(visit, period) or 0
    until = to_ms(from_ms(start_of(visit, "today") or now_ms(), zone) + timedelta(days=1))
    unit: Literal["hour", "day"] = "hour" if period == "today" else "day"

    async def count() -> tuple[Attention, Chart, list[FlowSummary]]:
        wanted = MessageFilter(since=since, until=until)
        groups = await services.get(MessageSearch).over_time(workspace, wanted, unit, zone.key)
        return (
            await needing_attention(services, workspace, since=since),
            chart_of(groups, unit, since=since, until=until, zone=zone),
            await list_flows(services, workspace),
        )

    figures = await counted(visit, "overview", period, count=count)
    work = await services.get(ConsoleWork).latest(workspace, list(WORK), limit=5)
    names = await Names.of(visit)
    return render(visit, "overview.html", figures=figures, period=period, work=work, names=names, stacked=STACKED)
