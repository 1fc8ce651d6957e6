"""The published flows, their versions, and the differences between versions."""

import asyncio
from collections.abc import Mapping
from dataclasses import asdict
from typing import Literal

from pydantic import Field

from adapters.mongo.catalog import Catalog, LiveFlows
from adapters.mongo.instance_search import InstanceSearch
from adapters.services import Services
from engine.results import Result, Time
from genjin.check import load_flows
from genjin.errors import Conflict, NotFound
from genjin.language.definition import Flow
from genjin.language.diff import diff_flows
from genjin.times import format_time, to_ms


class FlowSummary(Result):
    flow: str
    title: str | None
    version: int = Field(description="The live one.")
    trigger: list[str]
    paused: bool
    running: int


class VersionInUse(Result):
    version: int
    running: int


class FlowVersion(VersionInUse):
    published_at: Time
    published_by: str


class FlowDetail(FlowSummary):
    versions: list[FlowVersion]
    source: str


class Difference(Result):
    kind: Literal["added", "removed", "changed"]
    subject: str
    before: str | None
    after: str | None
    step: str | None
    text: str


class Diff(Result):
    flow: str
    old: int | None = Field(alias="from", description="Null for a flow that is not published yet.")
    new: int | None = Field(alias="to", description="Null for a draft.")
    changes: list[Difference]
    versions: list[VersionInUse] = Field(description="Those that still have running instances.")


async def live_flow(services: Services, workspace: str, name: str) -> Flow:
    return named_flow(await services.get(Catalog).of(workspace), workspace, name)


def named_flow(live: LiveFlows, workspace: str, name: str) -> Flow:
    if name not in live.flows:
        known = ", ".join(sorted(live.flows)[:20]) or "none"
        raise NotFound(f"the workspace {workspace} has no flow {name} (published: {known})")
    return live.flows[name]


async def version_before(catalog: Catalog, workspace: str, flow: Flow) -> int:
    """The version that was live when this one was published."""
    replaced: int | None = (await catalog.version(workspace, flow.name, flow.version or 0)).get("replaced")
    if replaced is None:
        raise Conflict(f"{flow.name} had no live version before version {flow.version}")
    return replaced


async def list_flows(services: Services, workspace: str) -> list[FlowSummary]:
    """In order of name."""
    live = await services.get(Catalog).of(workspace)
    running = await services.get(InstanceSearch).running_by_version(workspace)
    return [_summary(live, live.flows[name], running.get(name, {})) for name in sorted(live.flows)]


async def show_flow(services: Services, workspace: str, name: str, version: int | None = None) -> FlowDetail:
    """With every version, and the text of the live one or of `version`."""
    catalog, zone = services.get(Catalog), services.settings.workspace(workspace).zone
    live, running = await catalog.of(workspace), await _running(services, workspace, name)
    flow = named_flow(live, workspace, name)
    versions = [
        FlowVersion(
            version=stored["version"],
            running=running.get(stored["version"], 0),
            published_at=format_time(to_ms(stored["publishedAt"]), zone),
            published_by=stored["publishedBy"],
        )
        for stored in await catalog.versions(workspace, name)
    ]
    source = (await catalog.version(workspace, name, version or flow.version or 0))["source"]
    return FlowDetail(**dict(_summary(live, flow, running)), versions=versions, source=source)


async def diff_drafts(services: Services, workspace: str, texts: Mapping[str, str]) -> list[Diff]:
    """What publishing the files would change."""
    live = await services.get(Catalog).of(workspace)
    loaded = await asyncio.to_thread(load_flows, texts, others=live.flows)
    drafts = [item.flow.model_copy(update={"version": None}) for item in loaded]
    return [await _diff(services, workspace, live.flows.get(draft.name), draft) for draft in drafts]


async def diff_versions(
    services: Services, workspace: str, name: str, old: int | None = None, new: int | None = None
) -> Diff:
    """By default `new` is the live version, and `old` is the one that it replaced."""
    catalog, live = services.get(Catalog), await live_flow(services, workspace, name)
    after = live if new is None else await catalog.flow(workspace, name, new)
    before = await catalog.flow(workspace, name, old or await version_before(catalog, workspace, after))
    return await _diff(services, workspace, before, after)


async def _running(services: Services, workspace: str, name: str) -> dict[int, int]:
    """How many instances run on each version."""
    return (await services.get(InstanceSearch).running_by_version(workspace, name)).get(name, {})


def _summary(live: LiveFlows, flow: Flow, running: dict[int, int]) -> FlowSummary:
    return FlowSummary(
        flow=flow.name,
        title=flow.title,
        version=flow.version,
        trigger=flow.trigger.on if flow.trigger else [],
        paused=live.is_paused(flow.name),
        running=sum(running.values()),
    )


async def _diff(services: Services, workspace: str, old: Flow | None, new: Flow) -> Diff:
    running = await _running(services, workspace, new.name)
    return Diff(
        flow=new.name,
        old=old.version if old else None,
        new=new.version,
        changes=[Difference(**asdict(change), text=str(change)) for change in (diff_flows(old, new) if old else ())],
        versions=[VersionInUse(version=version, running=count) for version, count in sorted(running.items())],
    )
