"""Publishing, rolling back and pausing flows."""

import asyncio
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace

from pydantic import Field

from adapters.mongo.audit import Audit
from adapters.mongo.catalog import Catalog, LiveFlows
from adapters.mongo.instances import Instances
from adapters.mongo.notices import WorkNotices
from adapters.mongo.workspaces import Workspaces
from adapters.services import Services
from adapters.settings import WorkspaceSettings
from adapters.wecom.diagnosis import unraised_warnings
from engine.reports.flows import live_flow, named_flow, version_before
from engine.results import InWorkspace, Result
from genjin.check import LoadedFlow, load_flows
from genjin.errors import Conflict, InvalidInput, NotFound
from genjin.language.definition import Definition, Flow
from genjin.language.problems import InvalidFile, Problem
from genjin.matching import CARD_CLICKED


class WasRolledBack(InvalidFile):
    """The content is that of a version which somebody took back."""


class Published(InWorkspace):
    flow: str
    version: int
    changed: bool
    listens: list[str] = Field(description="The event types that start it or reach its instances.")
    warnings: list[str] = Field(description="One for each of those types that no configured source raises.")


class PublishedEverywhere(Result):
    published: list[Published]
    refused: dict[str, str] = Field(description="Each workspace where nothing was published, and why.")


class RolledBack(Result):
    flow: str
    version: int
    was: int


class Paused(Result):
    flow: str | None = Field(description="Null for the whole workspace.")
    paused: bool


async def publish(
    services: Services,
    workspace: str,
    texts: Mapping[str, str],
    *,
    by: str,
    force: bool = False,
    seen_in_console: Mapping[str, int | None] | None = None,
) -> list[Published]:
    """Make the files (name to text) live together, or none of them.

    Without `force`, it refuses content that was rolled back, and a file that would replace a version made in the
    console. The console gives `seen_in_console`: each flow's live version as the person saw it, and nothing else is
    replaced.
    """
    catalog, in_console = services.get(Catalog), seen_in_console is not None
    # If somebody else publishes meanwhile, the files are checked and numbered again.
    while True:
        live = await catalog.of(workspace)
        # A large file can take seconds to check, and the bridge must go on answering callbacks.
        loaded = await asyncio.to_thread(load_flows, texts, others=live.flows)
        changed = [item for item in loaded if not _is_live(item.flow, live)]
        if seen_in_console is not None:
            _require_seen(changed, live, seen_in_console)
        elif not force:
            await _protect_console_versions(catalog, workspace, changed, live)
        numbered = [await _numbered(catalog, workspace, item, force=force) for item in changed]
        stored = [
            exists or await catalog.add_version(workspace, flow, item.text, by, in_console=in_console)
            for item, (flow, exists) in zip(changed, numbered, strict=True)
        ]
        flows = {flow.name: flow for flow, _ in numbered}
        if not flows or (all(stored) and await _make_live(catalog, workspace, live, flows)):
            break
    for flow in flows.values():
        await services.get(Audit).add(workspace, by, "publish", flow=flow.name, detail=f"version {flow.version}")
    now_live, settings = live.flows | flows, services.settings.workspace(workspace)
    return [_published(now_live[item.flow.name], settings, changed=item.flow.name in flows) for item in loaded]


async def publish_everywhere(
    services: Services, texts: Mapping[str, str], *, by: str, force: bool = False
) -> PublishedEverywhere:
    """Publish in each workspace that is in use. One that refuses the files does not stop the others."""
    if not (workspaces := await services.get(Workspaces).in_use()):
        raise NotFound("no workspace is in the settings, or has a flow, a job or an event: name one with --workspace")
    published, refused = [], {}
    for workspace in workspaces:
        try:
            flows = await publish(services, workspace, texts, by=by, force=force)
            published += [flow.model_copy(update={"workspace": workspace}) for flow in flows]
        except (InvalidInput, Conflict) as error:
            refused[workspace] = str(error)
    return PublishedEverywhere(published=published, refused=refused)


def _published(flow: Flow, settings: WorkspaceSettings, *, changed: bool) -> Published:
    listens = event_types(flow)
    warnings = unraised_warnings(settings, listens)
    return Published(flow=flow.name, version=flow.version, changed=changed, listens=listens, warnings=warnings)


def event_types(flow: Flow) -> list[str]:
    """Those that start the flow or reach its instances."""
    return sorted({*_listened(flow), *(flow.trigger.on if flow.trigger else ())})


async def _make_live(catalog: Catalog, workspace: str, live: LiveFlows, flows: dict[str, Flow]) -> bool:
    for name in flows.keys() & live.flows.keys():
        # A rollback returns to the replaced version. The number before may have been rolled back, or never live.
        await catalog.mark_version(workspace, name, flows[name].version or 0, replaced=live.flows[name].version)
    return await catalog.replace(workspace, _with_flows(live, flows))


def _is_live(flow: Flow, live: LiveFlows) -> bool:
    return flow.name in live.flows and live.flows[flow.name].fingerprint() == flow.fingerprint()


def _require_seen(changed: list[LoadedFlow], live: LiveFlows, seen: Mapping[str, int | None]) -> None:
    for name in (item.flow.name for item in changed):
        if name in live.flows and live.flows[name].version != seen.get(name):
            raise Conflict(f"version {live.flows[name].version} of {name} went live meanwhile: review the draft again")


async def _protect_console_versions(
    catalog: Catalog, workspace: str, changed: list[LoadedFlow], live: LiveFlows
) -> None:
    """No file holds what was changed in the console, so the next deploy would undo it unnoticed."""
    problems = []
    for item in (item for item in changed if item.flow.name in live.flows):
        name, version = item.flow.name, live.flows[item.flow.name].version or 0
        stored = await catalog.version(workspace, name, version)
        if stored.get("madeInConsole"):
            cause = f"version {version} of {name} was made in the console by {stored['publishedBy']}"
            fetch = shlex.join(["genjin", "flows", name, "--version", str(version), "--workspace", workspace])
            fix = f"fetch it with `{fetch}`, bring its changes into the file, and publish with --force"
            problems.append(Problem(item.file, 1, cause, fix))
    if problems:
        raise InvalidFile(problems)


async def _numbered(catalog: Catalog, workspace: str, item: LoadedFlow, *, force: bool) -> tuple[Flow, bool]:
    """The flow with its version, and whether that version is stored already."""
    flow, versions = item.flow, await catalog.versions(workspace, item.flow.name)
    latest = versions[-1]["version"] if versions else 0
    same = [stored["version"] for stored in versions if stored["fingerprint"] == flow.fingerprint()]
    rolled_back = [stored["version"] for stored in versions if stored.get("rolledBack") and stored["version"] in same]
    if rolled_back and not force:
        cause = f"this is version {rolled_back[-1]} of {flow.name}, which was rolled back"
        raise WasRolledBack([Problem(item.file, 1, cause, "mend the file, or publish it with --force")])
    if (flow.version or latest) in same:
        return flow.model_copy(update={"version": flow.version or latest}), True
    if flow.version is not None and flow.version <= latest:
        raise Conflict(
            f"{item.file}: {flow.name} is published up to version {latest}, and a version never changes: "
            f"write `version: {latest + 1}`, or remove the line to take the next number"
        )
    return flow.model_copy(update={"version": flow.version or latest + 1}), False


def _listened(flow: Flow) -> set[str]:
    answers = {CARD_CLICKED} if Definition(flow=flow).asks_approval else ()
    return {kind for rule in flow.event_rules() for kind in rule.on or ()}.union(answers)


def _with_flows(live: LiveFlows, flows: dict[str, Flow]) -> LiveFlows:
    return replace(live, flows=live.flows | flows, listened=live.listened.union(*map(_listened, flows.values())))


async def rollback(services: Services, workspace: str, name: str, version: int | None = None, *, by: str) -> RolledBack:
    """New instances start on `version`, by default the one that the live one replaced. Running ones keep theirs."""
    catalog, current = services.get(Catalog), await live_flow(services, workspace, name)
    was, version = current.version, await version_before(catalog, workspace, current) if version is None else version
    flow, source = await catalog.flow(workspace, name, version), await catalog.version(workspace, name, version)

    def change(live: LiveFlows) -> LiveFlows:
        # The flows that it calls, and those that call it, may have changed since.
        load_flows({f"{name}.yaml": source["source"]}, others=live.flows, was_published=True)
        return _with_flows(live, {name: flow})

    if version != was:
        await _change(services, workspace, change)
        # Moving to a later version does not mark the present one as rolled back.
        await catalog.mark_version(workspace, name, was or 0, rolledBack=version < (was or 0))
        await catalog.mark_version(workspace, name, version, rolledBack=False)
        await services.get(Audit).add(workspace, by, "rollback", flow=name, detail=f"version {was} to {version}")
    return RolledBack(flow=name, version=version, was=was)


async def set_paused(services: Services, workspace: str, name: str | None, paused: bool, *, by: str) -> Paused:
    """A paused flow starts nothing and holds its actions. With no name, it is the whole workspace."""

    def change(live: LiveFlows) -> LiveFlows:
        if name is None:
            return replace(live, all_paused=paused)
        named_flow(live, workspace, name).require_trigger("pause the flow that calls it")
        if live.all_paused and not paused:
            raise Conflict(f"the whole workspace {workspace} is paused: resume that first")
        return replace(live, paused=live.paused | {name} if paused else live.paused - {name})

    await _change(services, workspace, change)
    await services.get(Audit).add(workspace, by, "pause" if paused else "resume", flow=name)
    if not paused:
        live = await services.get(Catalog).of(workspace)
        for flow in [name] if name else live.flows.keys() - live.paused:
            await services.get(Instances).wake_paused(workspace, flow)
        services.get(WorkNotices).announce("wakes.bulk")
    return Paused(flow=name, paused=paused)


async def _change(services: Services, workspace: str, change: Callable[[LiveFlows], LiveFlows]) -> None:
    catalog = services.get(Catalog)
    while not await catalog.replace(workspace, await asyncio.to_thread(change, await catalog.of(workspace))):
        pass
