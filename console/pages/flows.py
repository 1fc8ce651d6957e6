"""The flows, and one flow's graph and goal."""

from typing import Annotated, Any

from fastapi import APIRouter, Form
from markupsafe import Markup
from starlette.responses import Response

from adapters.mongo.catalog import Catalog
from adapters.mongo.drafts import Drafts
from adapters.mongo.filters import StatsFilter
from adapters.mongo.instance_search import InstanceSearch
from console.access import Manager, Reader, Visit
from console.addresses import own_address
from console.counting import Counted, counted
from console.editor.vocabulary import Vocabulary
from console.graph.captions import OperatorCaptions
from console.graph.drawing import drawing
from console.lists import Period, read_filter, start_of
from console.names import Names
from console.rendering import redirect, render
from engine.operations.versions import set_paused
from engine.reports.flows import named_flow
from engine.reports.funnel import FunnelTally
from engine.reports.goals import goal_figures
from engine.reports.stats import Stats, flow_stats
from genjin.language.outline import Outline

router = APIRouter()


async def flow_frame(visit: Visit, name: str) -> dict[str, Any]:
    """What `flow/frame.html` needs, for the heading and the tabs that all of a flow's pages have."""
    live = await visit.services.get(Catalog).of(visit.workspace)
    return {"flow": named_flow(live, visit.workspace, name), "live": live}


async def counted_stats(visit: Visit, name: str, period: str) -> Counted[Stats]:
    wanted = StatsFilter(since=start_of(visit, period))
    return await counted(
        visit, "stats", name, period, count=lambda: flow_stats(visit.services, visit.workspace, name, wanted)
    )


async def counted_running(visit: Visit, name: str | None = None) -> Counted[dict[str, dict[int, int]]]:
    search = visit.services.get(InstanceSearch)
    return await counted(visit, "running", name, count=lambda: search.running_by_version(visit.workspace, name))


@router.get("/flows")
async def flows(visit: Reader) -> Response:
    drafts = [draft.flow for draft in await visit.services.get(Drafts).of(visit.workspace)]
    return render(visit, "flows.html", names=await Names.of(visit), running=await counted_running(visit), drafts=drafts)


@router.get("/flows/{name}")
async def graph(visit: Reader, name: str, period: Period = "all") -> Response:
    frame = await flow_frame(visit, name)
    if frame["flow"].trigger is None:
        return redirect(visit.url(f"/flows/{name}/versions"))
    stats = await counted_stats(visit, name, period)
    funnels = {funnel.version: funnel for funnel in stats.value.versions} if stats.value else {}
    live_version = frame["flow"].version
    # A version that has just gone live has nothing to show yet, so the latest that has is shown.
    used = [version for version, funnel in funnels.items() if funnel.instances]
    version = read_filter(visit, StatsFilter).version or (
        max(used) if used and live_version not in used else live_version
    )
    shown = await visit.services.get(Catalog).flow(visit.workspace, name, version)
    funnel = funnels.get(version) or FunnelTally(shown).result()
    return render(
        visit,
        "flow/graph.html",
        **frame,
        stats=stats,
        period=period,
        funnel=funnel,
        versions=sorted({*funnels, version, live_version}, reverse=True),
        drawing=Markup(drawing(shown, funnel, OperatorCaptions(visit, shown, period))),
    )


@router.get("/flows/{name}/goal")
async def goal(visit: Reader, name: str, period: Period = "all") -> Response:
    frame, since = await flow_frame(visit, name), start_of(visit, period)
    goals = await counted(
        visit, "goal", name, period, count=lambda: goal_figures(visit.services, visit.workspace, name, since=since)
    )
    words = Vocabulary(Outline(frame["flow"].to_json()), visit.language)
    return render(visit, "flow/goal.html", **frame, goals=goals, period=period, words=words)


@router.post("/pausing")
async def pause_or_resume(
    visit: Manager,
    paused: Annotated[bool, Form()],
    flow: Annotated[str | None, Form()] = None,
    back: Annotated[str | None, Form()] = None,
) -> Response:
    """With no flow, it is the whole workspace."""
    await set_paused(visit.services, visit.workspace, flow, paused, by=visit.actor)
    return redirect(own_address(back), notice=visit.gettext("Paused") if paused else visit.gettext("Resumed"))
