"""Flows and their versions."""

from typing import Annotated, Any, Literal

from fastapi import Query
from pydantic import Field

from bridge.api.access import AppServices, Manager, Reader, api_router
from bridge.api.shapes import Answer, Given, Page, Paging, Version
from engine.operations import versions

router = api_router("flows")


class Files(Given):
    files: dict[str, str] = Field(min_length=1)
    """Each file's YAML by its name. A flow with no `flow:` is named after its file."""


class ToPublish(Files):
    force: bool = False
    """Publish content that was rolled back."""


class Target(Given):
    version: Version | None = None
    """Default: the one that the live version replaced."""


class FlowSummary(Answer):
    flow: str
    title: str | None
    version: int
    """The live one."""
    trigger: list[str]
    paused: bool
    running: int


class InUse(Answer):
    version: int
    running: int


class FlowVersion(InUse):
    published_at: str
    published_by: str


class FlowDetail(FlowSummary):
    versions: list[FlowVersion]
    source: str


class Published(Answer):
    flow: str
    version: int
    changed: bool
    listens: list[str]
    """The event types that start it or reach its instances."""
    warnings: list[str]
    """Those of them that no configured source raises."""


class Change(Answer):
    kind: Literal["added", "removed", "changed"]
    subject: str
    before: str | None
    after: str | None
    step: str | None
    text: str


class Diff(Answer):
    flow: str
    old: int | None = Field(alias="from")
    """Null for a flow that is not published yet."""
    to: int | None
    """Null for a draft."""
    changes: list[Change]
    versions: list[InUse]
    """Those that still have running instances."""


class RolledBack(Answer):
    flow: str
    version: int
    was: int


class Paused(Answer):
    flow: str | None
    """Null for the whole workspace."""
    paused: bool


@router.get("/flows", response_model=Page[FlowSummary])
async def list_flows(caller: Reader, services: AppServices, given: Annotated[Paging, Query()]) -> Any:
    """In order of name."""
    rest = [
        each for each in await versions.list_flows(services, caller.workspace) if each["flow"] > (given.after or "")
    ]
    return {"items": rest[: given.limit], "next": rest[given.limit - 1]["flow"] if len(rest) > given.limit else None}


@router.post("/flows", response_model=list[Published])
async def publish_flows(caller: Manager, services: AppServices, given: ToPublish) -> Any:
    """Make the files live together or, if any has a mistake, none. Unchanged content publishes nothing."""
    return await versions.publish(services, caller.workspace, given.files, by=caller.actor, force=given.force)


@router.post("/flows/diff", response_model=list[Diff])
async def diff_drafts(caller: Reader, services: AppServices, given: Files) -> Any:
    """Check the files and compare them with the live versions. Nothing is stored."""
    return await versions.diff_drafts(services, caller.workspace, given.files)


@router.post("/flows/pause", response_model=Paused)
async def pause_workspace(caller: Manager, services: AppServices) -> Any:
    """Pause every flow, those published later too."""
    return await versions.set_paused(services, caller.workspace, None, True, by=caller.actor)


@router.post("/flows/resume", response_model=Paused)
async def resume_workspace(caller: Manager, services: AppServices) -> Any:
    """Flows that were paused by name stay paused."""
    return await versions.set_paused(services, caller.workspace, None, False, by=caller.actor)


@router.get("/flows/{flow}", response_model=FlowDetail)
async def show_flow(caller: Reader, services: AppServices, flow: str, version: Version | None = None) -> Any:
    """With every version, and the source of the live one or of `version`."""
    return await versions.show_flow(services, caller.workspace, flow, version)


@router.get("/flows/{flow}/diff", response_model=Diff)
async def diff_versions(
    caller: Reader,
    services: AppServices,
    flow: str,
    old: Annotated[Version | None, Query(alias="from", description="Default: the one that `to` replaced.")] = None,
    to: Annotated[Version | None, Query(description="Default: the live version.")] = None,
) -> Any:
    return await versions.diff_versions(services, caller.workspace, flow, old, to)


@router.post("/flows/{flow}/rollback", response_model=RolledBack)
async def roll_back_flow(caller: Manager, services: AppServices, flow: str, given: Target | None = None) -> Any:
    """New instances start on the version. Running ones keep theirs."""
    return await versions.rollback(services, caller.workspace, flow, given.version if given else None, by=caller.actor)


@router.post("/flows/{flow}/pause", response_model=Paused)
async def pause_flow(caller: Manager, services: AppServices, flow: str) -> Any:
    """It starts nothing, and holds its instances' actions."""
    return await versions.set_paused(services, caller.workspace, flow, True, by=caller.actor)


@router.post("/flows/{flow}/resume", response_model=Paused)
async def resume_flow(caller: Manager, services: AppServices, flow: str) -> Any:
    return await versions.set_paused(services, caller.workspace, flow, False, by=caller.actor)
