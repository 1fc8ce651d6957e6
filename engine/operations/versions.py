"""Publishing, rolling back and pausing flows, and the record of who did."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace

from adapters.mongo.audit import Audit
from adapters.mongo.catalog import Catalog, LiveFlows
from adapters.mongo.instance_search import InstanceSearch
from adapters.mongo.instances import Instances
from adapters.mongo.notices import WorkNotices
from adapters.services import Services
from adapters.settings import WorkspaceSettings
from adapters.wecom.diagnosis import unraised_warnings
from genjin.check import LoadedFlow, load_flows
from genjin.errors import Conflict, NotFound
from genjin.jsondata import JsonObject
from genjin.language.definition import Definition, Flow
from genjin.language.diff import diff_flows
from genjin.language.problems import InvalidFile, Problem
from genjin.matching import CARD_CLICKED
from genjin.times import format_time, to_ms


async def publish(
    services: Services, workspace: str, texts: Mapping[str, str], *, by: str, force: bool = False
) -> list[JsonObject]:
    """Make the files (name to text) live together, or none of them.

    Content that was rolled back is refused without `force`.
    Returns `{flow, version, changed, listens, warnings}` for each.
    """
    catalog = services.get(Catalog)
    while True:
        live = await catalog.of(workspace)
        # A large file can take seconds to check, and the bridge must go on answering callbacks.
        loaded = await asyncio.to_thread(load_flows, texts, others=live.flows)
        changed = [item for item in loaded if not _is_live(item.flow, live)]
        numbered = [await _number(catalog, workspace, item, force=force) for item in changed]
        stored = [
            exists or await catalog.add_version(workspace, flow, item.text, by)
            for item, (flow, exists) in zip(changed, numbered, strict=True)
        ]
        flows = {flow.name: flow for flow, _ in numbered}
        if not flows or (all(stored) and await _make_live(catalog, workspace, live, flows)):
            break
    for flow in flows.values():
        await services.get(Audit).add(workspace, by, "publish", flow=flow.name, detail=f"version {flow.version}")
    now_live, settings = live.flows | flows, services.settings.workspace(workspace)
    return [_published(now_live[item.flow.name], settings) | {"changed": item.flow.name in flows} for item in loaded]


def _published(flow: Flow, settings: WorkspaceSettings) -> JsonObject:
    listens = sorted({*_listened(flow), *(flow.trigger.on if flow.trigger else ())})
    warnings = unraised_warnings(settings, listens)
    return {"flow": flow.name, "version": flow.version, "listens": listens, "warnings": warnings}


async def _make_live(catalog: Catalog, workspace: str, live: LiveFlows, flows: dict[str, Flow]) -> bool:
    for name in flows.keys() & live.flows.keys():
        # A rollback returns to this. The number before may be one that was itself rolled back, or was never live.
        await catalog.mark_version(workspace, name, flows[name].version or 0, replaced=live.flows[name].version)
    return await catalog.replace(workspace, _with_flows(live, flows))


def _is_live(flow: Flow, live: LiveFlows) -> bool:
    return flow.name in live.flows and live.flows[flow.name].fingerprint() == flow.fingerprint()


async def _number(catalog: Catalog, workspace: str, item: LoadedFlow, *, force: bool) -> tuple[Flow, bool]:
    """The flow with its version, and whether that version is stored already."""
    flow, versions = item.flow, await catalog.versions(workspace, item.flow.name)
    latest = versions[-1]["version"] if versions else 0
    same = [stored["version"] for stored in versions if stored["fingerprint"] == flow.fingerprint()]
    if not force and (taken_back := [s["version"] for s in versions if s.get("rolledBack") and s["version"] in same]):
        cause = f"this is version {taken_back[-1]} of {flow.name}, which was rolled back"
        raise InvalidFile([Problem(item.file, 1, cause, "mend the file, or publish it with --force")])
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


async def live_flow(services: Services, workspace: str, name: str) -> Flow:
    return _named(await services.get(Catalog).of(workspace), workspace, name)


def _named(live: LiveFlows, workspace: str, name: str) -> Flow:
    if name not in live.flows:
        known = ", ".join(sorted(live.flows)[:20]) or "none"
        raise NotFound(f"the workspace {workspace} has no flow {name} (published: {known})")
    return live.flows[name]


async def list_flows(services: Services, workspace: str) -> list[JsonObject]:
    live, running = (
        await services.get(Catalog).of(workspace),
        await services.get(InstanceSearch).running_by_version(workspace),
    )
    return [_summary(live, live.flows[name], running) for name in sorted(live.flows)]


async def show_flow(services: Services, workspace: str, name: str, version: int | None = None) -> JsonObject:
    """With every version, and the text of the live one or of `version`."""
    catalog, zone = services.get(Catalog), services.settings.workspace(workspace).zone
    live, running = await catalog.of(workspace), await services.get(InstanceSearch).running_by_version(workspace, name)
    flow = _named(live, workspace, name)
    versions = [
        {
            "version": stored["version"],
            "publishedAt": format_time(to_ms(stored["publishedAt"]), zone),
            "publishedBy": stored["publishedBy"],
            "running": running.get(name, {}).get(stored["version"], 0),
        }
        for stored in await catalog.versions(workspace, name)
    ]
    source = (await catalog.version(workspace, name, version or flow.version or 0))["source"]
    return _summary(live, flow, running) | {"versions": versions, "source": source}


def _summary(live: LiveFlows, flow: Flow, running: dict[str, dict[int, int]]) -> JsonObject:
    return {
        "flow": flow.name,
        "title": flow.title,
        "version": flow.version,
        "trigger": flow.trigger.on if flow.trigger else [],
        "paused": live.is_paused(flow.name),
        "running": sum(running.get(flow.name, {}).values()),
    }


async def diff_drafts(services: Services, workspace: str, texts: Mapping[str, str]) -> list[JsonObject]:
    """What publishing the files would change. `from` is None for a new flow, and `to` is None for a draft."""
    live = await services.get(Catalog).of(workspace)
    loaded = await asyncio.to_thread(load_flows, texts, others=live.flows)
    return [
        await _diff(services, workspace, live.flows.get(item.flow.name), item.flow) | {"to": None} for item in loaded
    ]


async def diff_versions(
    services: Services, workspace: str, name: str, old: int | None = None, new: int | None = None
) -> JsonObject:
    """By default `new` is the live version, and `old` the one that it replaced."""
    catalog, live = services.get(Catalog), await live_flow(services, workspace, name)
    after = live if new is None else await catalog.flow(workspace, name, new)
    before = await catalog.flow(workspace, name, old or await _replaced_by(catalog, workspace, after))
    return await _diff(services, workspace, before, after)


async def _diff(services: Services, workspace: str, old: Flow | None, new: Flow) -> JsonObject:
    running = (await services.get(InstanceSearch).running_by_version(workspace, new.name)).get(new.name, {})
    return {
        "flow": new.name,
        "from": old.version if old else None,
        "to": new.version,
        "changes": [asdict(change) | {"text": str(change)} for change in (diff_flows(old, new) if old else ())],
        "versions": [{"version": version, "running": count} for version, count in sorted(running.items())],
    }


async def _replaced_by(catalog: Catalog, workspace: str, flow: Flow) -> int:
    replaced: int | None = (await catalog.version(workspace, flow.name, flow.version or 0)).get("replaced")
    if replaced is None:
        raise Conflict(f"{flow.name} had no live version before version {flow.version}")
    return replaced


async def rollback(services: Services, workspace: str, name: str, version: int | None = None, *, by: str) -> JsonObject:
    """New instances start on `version`, by default the one that the live one replaced. Others keep theirs."""
    catalog, current = services.get(Catalog), await live_flow(services, workspace, name)
    was, version = current.version, await _replaced_by(catalog, workspace, current) if version is None else version
    flow, source = await catalog.flow(workspace, name, version), await catalog.version(workspace, name, version)

    def change(live: LiveFlows) -> LiveFlows:
        # The flows that it calls, and those that call it, may have changed since.
        load_flows({f"{name}.yaml": source["source"]}, others=live.flows, was_published=True)
        return _with_flows(live, {name: flow})

    if version != was:
        await _change(services, workspace, change)
        # Going to a later version takes nothing back.
        await catalog.mark_version(workspace, name, was or 0, rolledBack=version < (was or 0))
        await catalog.mark_version(workspace, name, version, rolledBack=False)
        await services.get(Audit).add(workspace, by, "rollback", flow=name, detail=f"version {was} to {version}")
    return {"flow": name, "version": version, "was": was}


async def set_paused(services: Services, workspace: str, name: str | None, paused: bool, *, by: str) -> JsonObject:
    """A paused flow starts nothing and holds its actions. With no name, it is the whole workspace."""

    def change(live: LiveFlows) -> LiveFlows:
        if name is None:
            return replace(live, all_paused=paused)
        _named(live, workspace, name).require_trigger("pause the flow that calls it")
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
    return {"flow": name, "paused": paused}


async def _change(services: Services, workspace: str, change: Callable[[LiveFlows], LiveFlows]) -> None:
    catalog = services.get(Catalog)
    while not await catalog.replace(workspace, await asyncio.to_thread(change, await catalog.of(workspace))):
        pass


async def list_audit(
    services: Services,
    workspace: str,
    *,
    flow: str | None = None,
    since: int | None = None,
    until: int | None = None,
    limit: int = 100,
    after: str | None = None,
) -> JsonObject:
    """`{items, next}`, newest first."""
    zone, audit = services.settings.workspace(workspace).zone, services.get(Audit)
    entries, more = await audit.page(workspace, flow=flow, since=since, until=until, limit=limit, after=after)
    return {"items": [entry.model_dump() | {"at": format_time(entry.at, zone)} for entry in entries], "next": more}
