"""The queries on instances' records that reports and changes by filter need. Each is served by an index."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from adapters.mongo.connection import Document, aggregate, long_operation
from adapters.mongo.filters import InstanceFilter
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Ledger
from adapters.mongo.paging import between, equal, page
from adapters.mongo.record import Record
from adapters.mongo.stored import Stored
from adapters.mongo.transitions import Transition
from adapters.services import Service, Services
from genjin.errors import NotFound
from genjin.machine.state import STATUSES, Status

_SUMMARY = dict.fromkeys(("trace", "state", "private", "trigger", "listens", "reached", "splits"), False)
_PAGE = 500

# Instances that went the same way make one group, so MongoDB returns few documents however many it reads.
_PATH = {name: f"${name}" for name in ("version", "status", "step", "reached", "splits")} | {
    "waiting": "$waiting.step",
    # A void's reason is its rule. Other reasons name an instance or quote an error, and would split every group.
    "voidedBy": {"$cond": [{"$eq": ["$status", "voided"]}, "$reason", None]},
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Path:
    """A way through a flow, and how many instances took it."""

    count: int
    version: int
    status: Status
    step: str | None
    reached: list[str]
    splits: list[tuple[str, str]]
    waiting: list[str]
    voided_by: str | None


class FailureGroup(Stored):
    """Instances that failed or expired at one step, for one cause."""

    version: int
    step: str | None = None
    status: Status
    code: str | None = None
    reason: str | None = None
    count: int


class InstanceSearch(Service):
    def __init__(self, services: Services) -> None:
        self._instances = services.get(Instances)
        self._collection = self._instances.collection
        self._ledger = services.get(Ledger)

    async def one(self, workspace: str, instance: str, entry: int | None = None) -> Record:
        """The record of the latest entry, or of the one that is named, with its trace."""
        query: Document = {"$or": [{"id": instance}, {"caselessId": {"$eq": instance, "$exists": True}}]}
        query |= equal(workspace=workspace, entry=entry)
        if found := await self._collection.find_one(query, sort=[("entry", -1)]):
            return Record.model_validate(found)
        which = f"entry {entry} of {instance}" if entry else f"instance {instance}"
        raise NotFound(f"the workspace {workspace} has no {which}")

    async def page(
        self, workspace: str, wanted: InstanceFilter, *, limit: int, after: str | None, newest_first: bool = False
    ) -> tuple[list[Record], str | None]:
        """In order of start, without their triggers, states and traces."""
        query = await self._query(workspace, wanted)
        found, more = await page(
            self._collection, query, _SUMMARY, by="createdAt", limit=limit, after=after, newest_first=newest_first
        )
        return [Record.model_validate(document) for document in found], more

    async def count(self, workspace: str, wanted: InstanceFilter, statuses: Sequence[Status] = STATUSES) -> int:
        with long_operation():
            return await self._collection.count_documents(await self._query(workspace, wanted, statuses))

    async def each(
        self, workspace: str, wanted: InstanceFilter, statuses: Sequence[Status] = STATUSES
    ) -> AsyncIterator[list[Record]]:
        """A page at a time, without their traces. One that is changed meanwhile does not come again."""
        query, after = await self._query(workspace, wanted, statuses), None
        while True:
            found, after = await page(
                self._collection, query, {"trace": False}, by="createdAt", limit=_PAGE, after=after
            )
            yield [Record.model_validate(document) for document in found]
            if after is None:
                return

    async def apply(self, workspace: str, wanted: InstanceFilter, transition: Transition) -> int:
        """Apply the transition to every running match in one operation, and return how many there were."""
        return await self._instances.apply_where(await self._query(workspace, wanted, ["running"]), transition)

    async def of_customer(self, workspace: str, customer: str, *, running: bool, limit: int) -> list[Record]:
        """The latest first, with their traces."""
        statuses = [status for status in STATUSES if (status == "running") == running]
        query = {"customer": customer, "workspace": workspace, "status": {"$in": statuses}}
        found = await self._collection.find(query, sort=[("createdAt", -1)], limit=limit).to_list()
        return [Record.model_validate(document) for document in found]

    async def latest_entries(self, ids: Sequence[str], caseless_ids: Sequence[str]) -> dict[str, Record]:
        """The latest record of each instance, by caseless id if those are given, and otherwise by id."""
        field, order = ("caselessId", "caselessEntry") if caseless_ids else ("id", "entry")
        found = self._collection.find({field: {"$in": caseless_ids or ids}}, _SUMMARY, sort=[(field, 1), (order, 1)])
        return {document[field]: Record.model_validate(document) for document in await found.to_list()}

    async def paths(self, workspace: str, wanted: InstanceFilter) -> list[Path]:
        pipeline = [{"$match": await self._query(workspace, wanted)}, _counting(_PATH)]
        return [
            Path(
                count=group["count"],
                version=group["_id"]["version"],
                status=group["_id"]["status"],
                step=group["_id"].get("step"),
                reached=group["_id"].get("reached") or [],
                splits=group["_id"].get("splits") or [],
                waiting=group["_id"].get("waiting") or [],
                voided_by=group["_id"].get("voidedBy"),
            )
            for group in await aggregate(self._collection, pipeline)
        ]

    async def failures(self, workspace: str, wanted: InstanceFilter) -> list[FailureGroup]:
        """An error's message may name a customer, so errors are grouped by code, each with one message as a sample."""
        alike = {name: f"${name}" for name in ("version", "step", "status")} | {"code": "$error.code"}
        cause = {"cause": {"$ifNull": ["$error.code", "$reason"]}}
        pipeline = [
            {"$match": await self._query(workspace, wanted, ["failed", "expired"])},
            {"$group": {"_id": alike | cause, "count": {"$sum": 1}, "reason": {"$min": "$reason"}}},
        ]
        return [FailureGroup.model_validate(each | each["_id"]) for each in await aggregate(self._collection, pipeline)]

    async def running_by_version(self, workspace: str, flow: str | None = None) -> dict[str, dict[int, int]]:
        running = equal(workspace=workspace, kind="flow", status="running", flow=flow)
        counts: dict[str, dict[int, int]] = {}
        pipeline = [{"$match": running}, _counting({"flow": "$flow", "version": "$version"})]
        for group in await aggregate(self._collection, pipeline):
            counts.setdefault(group["_id"]["flow"], {})[group["_id"]["version"]] = group["count"]
        return counts

    async def totals(self) -> dict[tuple[str, str], int]:
        """Count the instances of all workspaces by kind and status."""
        # Sorting first lets MongoDB count from the index alone.
        order = {"$sort": {"workspace": 1, "kind": 1, "status": 1}}
        groups = await aggregate(self._collection, [order, _counting({"kind": "$kind", "status": "$status"})])
        return {(group["_id"]["kind"], group["_id"]["status"]): group["count"] for group in groups}

    async def problems(self) -> dict[str, int]:
        """Count the stuck instances of all workspaces by the kind of problem."""
        pipeline = [{"$match": {"problem.kind": {"$exists": True}}}, _counting("$problem.kind")]
        return {group["_id"]: group["count"] for group in await aggregate(self._collection, pipeline)}

    async def _query(self, workspace: str, wanted: InstanceFilter, statuses: Sequence[Status] = STATUSES) -> Document:
        """MongoDB merges a few index ranges that are each in order of start, where it would otherwise read and sort
        every match. For that the query names every value of the fields that the filter leaves open in its index.
        """
        query = equal(workspace=workspace, id=wanted.id, flow=wanted.flow, version=wanted.version)
        query |= equal(status=wanted.status, customer=wanted.customer)
        if wanted.id is None:
            query["kind"] = "job" if wanted.jobs else "flow"
        by_status = wanted.customer or wanted.step or (wanted.flow and not wanted.version)
        if not wanted.status and (by_status or statuses != STATUSES):
            query["status"] = {"$in": statuses}
        if not (by_status or wanted.flow or wanted.id) and (wanted.version or "status" in query):
            prefix = ("workspace", "version") if wanted.version else ("workspace", "kind", "status")
            query["flow"] = {"$in": await self._collection.distinct("flow", {name: query[name] for name in prefix})}
        if wanted.unknown:
            query["_id"] = {"$in": await self._ledger.refs_with_unknown(workspace)}
        if wanted.stuck:
            query["problem.kind"] = {"$exists": True}
        query |= between("createdAt", wanted.since, wanted.until)
        if wanted.step is None:
            return query
        return {"$or": [query | {"step": wanted.step}, query | {"alsoAt": {"$eq": wanted.step, "$exists": True}}]}


def _counting(by: object) -> Document:
    return {"$group": {"_id": by, "count": {"$sum": 1}}}
