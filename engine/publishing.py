"""Publishing and comparing flow files, as both the command line and the API offer them."""

from collections.abc import Mapping
from dataclasses import asdict

from adapters.mongo.catalog import Catalog
from adapters.services import Services
from engine import versions
from genjin.check import load_flows
from genjin.definition import Flow
from genjin.diff import diff_flows
from genjin.jsondata import JsonObject


async def publish_with_warnings(
    services: Services, workspace: str, texts: Mapping[str, str], *, by: str
) -> list[JsonObject]:
    published = await versions.publish(services, workspace, texts, by=by)
    return [flow | {"warnings": []} for flow in published]


async def diff_drafts(services: Services, workspace: str, texts: Mapping[str, str]) -> list[JsonObject]:
    """Each file (name to text) against its flow's live version. `to` is None, and so is `from` for a new flow."""
    live = (await services.get(Catalog).of(workspace)).flows
    return [
        await _difference(services, workspace, live.get(draft.flow.name), draft.flow) | {"to": None}
        for draft in load_flows(texts, others=live)
    ]


async def diff_versions(services: Services, workspace: str, name: str, old: int | None, new: int | None) -> JsonObject:
    """`new` defaults to the live version, and `old` to the one before `new`."""
    catalog, live = services.get(Catalog), await versions.live_flow(services, workspace, name)
    new = new or live.version or 0
    earlier = [stored["version"] for stored in await catalog.versions(workspace, name) if stored["version"] < new]
    old = old or max(earlier, default=None)
    before = await catalog.flow(workspace, name, old) if old else None
    return await _difference(services, workspace, before, await catalog.flow(workspace, name, new))


async def _difference(services: Services, workspace: str, old: Flow | None, new: Flow) -> JsonObject:
    published = (await versions.show_flow(services, workspace, new.name))["versions"] if old else []
    return {
        "flow": new.name,
        "from": old.version if old else None,
        "to": new.version,
        "changes": [asdict(change) | {"text": str(change)} for change in diff_flows(old, new)] if old else [],
        "running": [{"version": each["version"], "count": each["running"]} for each in published if each["running"]],
    }
