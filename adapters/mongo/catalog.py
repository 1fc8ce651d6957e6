"""Published flows: an immutable document per version, and one per workspace that says which are live."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from bson import ObjectId
from cachetools import LRUCache
from pymongo import IndexModel
from pymongo.errors import DuplicateKeyError

from adapters.clock import now_ms
from adapters.mongo.batched import Batched
from adapters.mongo.connection import STORED_FORMAT, Document, Mongo
from adapters.mongo.record import Record
from adapters.services import Service, Services
from genjin.crm.jobs import job_definition
from genjin.errors import NotFound
from genjin.jsondata import digest
from genjin.language.definition import Definition, Flow
from genjin.times import from_ms


@dataclass(frozen=True, kw_only=True)
class LiveFlows:
    """A workspace's flows at one moment."""

    revision: int
    flows: dict[str, Flow]
    paused: frozenset[str]
    all_paused: bool
    listened: frozenset[str]
    """Every event type that any version ever listened for."""
    goal_types: frozenset[str] = frozenset()
    """Every event type that any version's goal ever named."""
    scheduled_since: dict[str, int] = field(default_factory=dict)
    """For each scheduled flow that is not paused: since when it has had its present schedule, with no pause."""

    def is_paused(self, flow: str) -> bool:
        return self.all_paused or flow in self.paused

    def triggered_by(self, event_type: str) -> list[Definition]:
        return self._by_trigger.get(event_type, [])

    @cached_property
    def _by_trigger(self) -> dict[str, list[Definition]]:
        found = defaultdict(list)
        for flow in self.flows.values():
            if flow.trigger:
                definition = Definition.of(flow, self.flows)
                for event_type in set(flow.trigger.on):
                    found[event_type].append(definition)
        return found


_NOTHING = LiveFlows(revision=0, flows={}, paused=frozenset(), all_paused=False, listened=frozenset())


class Catalog(Service):
    INDEXES = (IndexModel(["workspace", "name", "version"]),)

    def __init__(self, services: Services) -> None:
        mongo = services.get(Mongo)
        self.collection = mongo.database[services.settings.flows_collection]
        self._workspaces = mongo.own("workspaces")
        self._revisions = Batched(services, self._workspaces, {"revision": True})
        self._live: dict[str, LiveFlows] = {}
        self._versions: LRUCache[ObjectId, Flow] = LRUCache(4096)

    async def of(self, workspace: str) -> LiveFlows:
        """Always current, at the cost of one small read."""
        head = await self._revisions.read(workspace)
        if head is None:
            return _NOTHING
        known = self._live.get(workspace)
        if known is None or known.revision != head["revision"]:
            document = await self._workspaces.find_one({"_id": workspace})
            assert document
            known = self._live[workspace] = LiveFlows(
                revision=document["revision"],
                flows={name: await self.flow(workspace, name, version) for name, version in document["live"]},
                paused=frozenset(document["paused"]),
                all_paused=document["allPaused"],
                listened=frozenset(document["listened"]),
                goal_types=frozenset(document.get("goalTypes", ())),
                scheduled_since=dict(document.get("scheduledSince", ())),
            )
        return known

    async def replace(self, workspace: str, changed: LiveFlows) -> bool:
        """False if somebody else changed the workspace since `changed.revision` was read."""
        goal_types = changed.goal_types.union(*(flow.goal.on for flow in changed.flows.values() if flow.goal))
        values = {
            "format": STORED_FORMAT,
            "revision": changed.revision + 1,
            "live": [[name, flow.version] for name, flow in changed.flows.items()],
            "paused": sorted(changed.paused),
            "allPaused": changed.all_paused,
            "listened": sorted(changed.listened),
            "goalTypes": sorted(goal_types),
            "scheduledSince": list(_scheduled_since(await self.of(workspace), changed).items()),
        }
        try:
            unchanged = {"_id": workspace, "revision": changed.revision}
            await self._workspaces.update_one(unchanged, {"$set": values}, upsert=True)
        except DuplicateKeyError:
            return False
        return True

    async def revisions(self) -> dict[str, int]:
        """Of every workspace. One changes with each publish, rollback, pause and resume."""
        return {head["_id"]: head["revision"] async for head in self._workspaces.find({}, ["revision"])}

    async def flow(self, workspace: str, name: str, version: int) -> Flow:
        key = _version_id(workspace, name, version)
        if (flow := self._versions.get(key)) is None:
            flow = self._versions[key] = Flow.model_validate(
                (await self.version(workspace, name, version))["algorithm"]
            )
        return flow

    async def pinned(self, record: Record) -> Definition:
        """The definition that an instance runs."""
        if record.kind == "job":
            return job_definition(record.trigger)
        subflows = {name: await self.flow(record.workspace, name, version) for name, version in record.pins}
        return Definition(flow=await self.flow(record.workspace, record.flow, record.version), subflows=subflows)

    async def version(self, workspace: str, name: str, version: int) -> Document:
        document: Document | None = await self.collection.find_one({"_id": _version_id(workspace, name, version)})
        if document is None:
            raise NotFound(f"{name} has no version {version} in the workspace {workspace}")
        return document

    async def versions(self, workspace: str, name: str) -> list[Document]:
        """Oldest first, without their definitions."""
        query, without = {"workspace": workspace, "name": name}, {"algorithm": False, "source": False}
        return await self.collection.find(query, without, sort=[("version", 1)]).to_list(None)

    async def mark_version(self, workspace: str, name: str, version: int, **marks: object) -> None:
        """`replaced` is the version that was live before it. `rolledBack` is true once somebody has taken it back."""
        await self.collection.update_one({"_id": _version_id(workspace, name, version)}, {"$set": marks})

    async def workspaces_of_format_1(self) -> list[str]:
        return await self._workspaces.distinct("_id", {"format": 1})

    async def add_version(self, workspace: str, flow: Flow, source: str, by: str, *, in_console: bool = False) -> bool:
        """False if that number is taken."""
        assert flow.version
        document = {
            "_id": _version_id(workspace, flow.name, flow.version),
            # The CRM reads this collection too, and stores its ids as Mongoose does.
            "_wsId": ObjectId(workspace) if re.fullmatch("[0-9a-f]{24}", workspace) else workspace,
            "format": STORED_FORMAT,
            "workspace": workspace,
            "name": flow.name,
            "version": flow.version,
            "title": flow.title or flow.name,
            "avatar": flow.avatar,
            "algorithm": flow.to_json(),
            "source": source,
            "fingerprint": flow.fingerprint(),
            "publishedAt": from_ms(now_ms()),
            "publishedBy": by,
            "madeInConsole": in_console,
        }
        try:
            await self.collection.insert_one(document)
        except DuplicateKeyError:
            return False
        return True


def _scheduled_since(before: LiveFlows, after: LiveFlows) -> dict[str, int]:
    unchanged = {
        name: since
        for name, since in before.scheduled_since.items()
        if name in after.flows
        if before.flows[name].schedule == after.flows[name].schedule
    }
    running = [name for name, flow in after.flows.items() if flow.schedule and not after.is_paused(name)]
    return {name: unchanged.get(name) or now_ms() for name in running}


def _version_id(workspace: str, name: str, version: int) -> ObjectId:
    return ObjectId(digest(workspace, name, version, length=24))
