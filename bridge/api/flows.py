"""Flows and their versions."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

from bridge.api.access import AppServices, Manager, Reader, api_router
from bridge.api.shapes import Given, Paging, Version
from engine.operations import versions
from engine.operations.versions import Paused, Published, RolledBack
from engine.reports import flows
from engine.reports.flows import Diff, FlowDetail, FlowSummary
from engine.results import Page

router = api_router("flows")


class Files(Given):
    files: dict[str, str] = Field(min_length=1)
    """Each file's YAML by its name. A flow with no `flow:` is named after its file."""


class ToPublish(Files):
    force: bool = False
    """Publish content that was rolled back, or replace a version that was made in the console."""


class Target(Given):
    version: Version | None = None
    """Default: the one that the live version replaced."""


@router.get("/flows")
async def list_flows(caller: Reader, services: AppServices, given: Annotated[Paging, Query()]) -> Page[FlowSummary]:
    """In order of name."""
    rest = [each for each in await flows.list_flows(services, caller.workspace) if each.flow > (given.after or "")]
    return Page(items=rest[: given.limit], next=rest[given.limit - 1].flow if len(rest) > given.limit else None)


@router.post("/flows")
async def publish_flows(caller: Manager, services: AppServices, given: ToPublish) -> list[Published]:
    """Make the files live together or, if any has a mistake, none. Unchanged content publishes nothing."""
    return await versions.publish(services, caller.workspace, given.files, by=caller.actor, force=given.force)


@router.post("/flows/diff")
async def diff_drafts(caller: Reader, services: AppServices, given: Files) -> list[Diff]:
    """Check the files and compare them with the live versions. Nothing is stored."""
    return await flows.diff_drafts(services, caller.workspace, given.files)


@router.post("/flows/pause")
async def pause_workspace(caller: Manager, services: AppServices) -> Paused:
    """Pause every flow, those published later too."""
    return await versions.set_paused(services, caller.workspace, None, True, by=caller.actor)


@router.post("/flows/resume")
async def resume_workspace(caller: Manager, services: AppServices) -> Paused:
    """Flows that were paused by name stay paused."""
    return await versions.set_paused(services, caller.workspace, None, False, by=caller.actor)


@router.get("/flows/{flow}")
async def show_flow(caller: Reader, services: AppServices, flow: str, version: Version | None = None) -> FlowDetail:
    """With every version, and the source of the live one or of `version`."""
    return await flows.show_flow(services, caller.workspace, flow, version)


@router.get("/flows/{flow}/diff")
async def diff_versions(
    caller: Reader,
    services: AppServices,
    flow: str,
    old: Annotated[Version | None, Query(alias="from", description="Default: the one that `to` replaced.")] = None,
    to: Annotated[Version | None, Query(description="Default: the live version.")] = None,
) -> Diff:
    return await flows.diff_versions(services, caller.workspace, flow, old, to)


@router.post("/flows/{flow}/rollback")
async def roll_back_flow(caller: Manager, services: AppServices, flow: str, given: Target | None = None) -> RolledBack:
    """New instances start on the version. Running ones keep theirs."""
    return await versions.rollback(services, caller.workspace, flow, given.version if given else None, by=caller.actor)


@router.post("/flows/{flow}/pause")
async def pause_flow(caller: Manager, services: AppServices, flow: str) -> Paused:
    """It starts nothing, and holds its instances' actions."""
    return await versions.set_paused(services, caller.workspace, flow, True, by=caller.actor)


@router.post("/flows/{flow}/resume")
async def resume_flow(caller: Manager, services: AppServices, flow: str) -> Paused:
    return await versions.set_paused(services, caller.workspace, flow, False, by=caller.actor)
