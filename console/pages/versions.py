"""A flow's versions: their differences, rolling back, and upgrading the instances on older ones."""

from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Form, Query
from starlette.responses import Response

from adapters.mongo.catalog import Catalog
from console.access import Manager, Reader, Visit
from console.editor.changes import Change, describe_change
from console.editor.vocabulary import Vocabulary
from console.pages.flows import counted_running, flow_frame
from console.pages.work import begin
from console.rendering import redirect, render
from console.work import Progress
from engine.operations.upgrade import upgrade
from engine.operations.versions import rollback
from engine.reports.flows import Difference
from genjin.errors import Conflict
from genjin.jsondata import JsonObject
from genjin.language.definition import Flow
from genjin.language.diff import diff_flows
from genjin.language.outline import Outline

router = APIRouter()

_LARGEST_VERSION = 10**9
_Version = Annotated[int | None, Query(ge=1, le=_LARGEST_VERSION)]


@router.get("/flows/{name}/versions")
async def versions(visit: Reader, name: str, old: _Version = None, new: _Version = None) -> Response:
    """By default it compares the live version with the one that it replaced."""
    frame, catalog, workspace = await flow_frame(visit, name), visit.services.get(Catalog), visit.workspace
    new = new or frame["flow"].version or 0
    stored = await catalog.version(workspace, name, new)
    old = old or stored.get("replaced")
    after = await catalog.flow(workspace, name, new)
    return render(
        visit,
        "flow/versions.html",
        **frame,
        versions=(await catalog.versions(workspace, name))[::-1],
        running=await counted_running(visit, name),
        old=old,
        new=new,
        changes=_differences(visit, await catalog.flow(workspace, name, old), after) if old else [],
        source=stored["source"],
    )


def _differences(visit: Visit, old: Flow, new: Flow) -> list[Change]:
    """In the editor's words."""
    words = [Vocabulary(Outline(flow.to_json()), visit.language) for flow in (old, new)]
    return [describe_change(Difference(**asdict(each), text=str(each)), *words) for each in diff_flows(old, new)]


@router.post("/flows/{name}/rollback")
async def roll_back(visit: Manager, name: str, version: Annotated[int, Form(ge=1, le=_LARGEST_VERSION)]) -> Response:
    await rollback(visit.services, visit.workspace, name, version, by=visit.actor)
    notice = visit.gettext("Version %(version)s is live.", version=version)
    return redirect(visit.url(f"/flows/{name}/versions"), notice=notice)


@router.get("/flows/{name}/upgrade")
async def ask_before_upgrading(visit: Manager, name: str, old: _Version = None) -> Response:
    frame = await flow_frame(visit, name)
    try:
        plan = await upgrade(visit.services, visit.workspace, name, old=old, by=visit.actor, dry_run=True)
    except Conflict as refusal:
        return render(visit, "flow/upgrade.html", **frame, plan=None, obstacles=str(refusal).split("\n  ")[1:])
    return render(visit, "flow/upgrade.html", **frame, plan=plan)


@router.post("/flows/{name}/upgrade")
async def begin_upgrading(visit: Manager, name: str, to: Annotated[int, Form()], old: _Version = None) -> Response:
    if (await flow_frame(visit, name))["flow"].version != to:
        raise Conflict(visit.gettext("Another version went live meanwhile. Look at the changes again."))

    async def run(progress: Progress) -> JsonObject:
        return (await upgrade(visit.services, visit.workspace, name, old=old, by=visit.actor)).to_json()

    return await begin(visit, "upgrade", run, about={"flow": name})
