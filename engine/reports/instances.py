"""Instances as `list` and `show` give them. They read MongoDB alone, so they need no worker and no Temporal."""

from dataclasses import dataclass
from typing import get_args
from zoneinfo import ZoneInfo

from adapters.mongo.catalog import LiveFlows
from adapters.mongo.connection import Document
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Ledger
from adapters.services import Services
from engine.reports.paging import between, page
from genjin.errors import InvalidInput, NotFound
from genjin.identity import ref_of
from genjin.jsondata import JsonObject, from_text
from genjin.language.definition import Flow
from genjin.machine.state import Status
from genjin.machine.trace import describe
from genjin.times import format_time

STATUSES: tuple[Status, ...] = get_args(Status)
_LISTED = ("id", "flow", "version", "status", "step", "reason")


@dataclass(frozen=True, kw_only=True)
class InstanceFilter:
    """`since` and `until` (epoch ms) bound when it was created."""

    id: str | None = None
    flow: str | None = None
    version: int | None = None
    status: str | None = None
    step: str | None = None
    customer: str | None = None
    since: int | None = None
    until: int | None = None
    jobs: bool = False
    unknown: bool = False
    """Only those with a message that may or may not have gone out."""


async def instance_query(services: Services, workspace: str, wanted: InstanceFilter) -> Document:
    if wanted.status is not None and wanted.status not in STATUSES:
        raise InvalidInput(f"{wanted.status!r} is not a status: use one of {', '.join(STATUSES)}")
    equal = {name: getattr(wanted, name) for name in ("id", "flow", "version", "status", "step", "customer")}
    query: Document = {"workspace": workspace} | {name: value for name, value in equal.items() if value is not None}
    if wanted.id is None:
        query["kind"] = "job" if wanted.jobs else "flow"
    if wanted.unknown:
        keys = await services.get(Ledger).collection.distinct("_id", {"workspace": workspace, "state": "unknown"})
        query["_id"] = {"$in": [ref_of(key) for key in keys]}
    elif wanted.id is None:
        query = await _spelt_out(services, query)
    return query | between("createdAt", wanted.since, wanted.until)


async def _spelt_out(services: Services, query: Document) -> Document:
    """Name every value of the field that the filter leaves open in its index.

    MongoDB then merges a few ranges that are each in order of start, where it would read and sort every match.
    """
    if "customer" in query or "step" in query or ("flow" in query and "version" not in query):
        return {"status": {"$in": STATUSES}} | query
    if "flow" in query or not query.keys() & {"version", "status"}:
        return query
    prefix = ("workspace", "version") if "version" in query else ("workspace", "kind", "status")
    flows = await services.get(Instances).collection.distinct("flow", {name: query[name] for name in prefix})
    return query | {"flow": {"$in": flows}}


def flow_with_instances(live: LiveFlows, workspace: str, name: str) -> Flow:
    if name not in live.flows:
        raise NotFound(f"the workspace {workspace} has no flow {name}: `genjin flows` lists those that it has")
    if live.flows[name].trigger is None:
        raise InvalidInput(f"{name} has no trigger, and so no instances of its own: name the flow that calls it")
    return live.flows[name]


async def list_instances(
    services: Services, workspace: str, wanted: InstanceFilter, *, limit: int = 100, after: str | None = None
) -> JsonObject:
    """`{items, next}`: one item per entry, in order of start."""
    query, projection = await instance_query(services, workspace, wanted), dict.fromkeys((*_LISTED, "createdAt"), True)
    rows, more = await page(
        services.get(Instances).collection, query, projection, by="createdAt", limit=limit, after=after
    )
    return {"items": [_listed(row) for row in rows], "next": more}


async def find_row(services: Services, workspace: str, instance: str, entry: int | None = None) -> Document:
    """The latest entry, unless one is named."""
    query: Document = {"id": instance, "workspace": workspace} | ({"entry": entry} if entry else {})
    row: Document | None = await services.get(Instances).collection.find_one(query, sort=[("entry", -1)])
    if row is None:
        which = f"entry {entry} of {instance}" if entry else f"instance {instance}"
        raise NotFound(f"the workspace {workspace} has no {which}")
    return row


async def show_instance(services: Services, workspace: str, instance: str, entry: int | None = None) -> JsonObject:
    return await shown(services, await find_row(services, workspace, instance, entry))


async def shown(services: Services, row: Document) -> JsonObject:
    """Times are RFC 3339 in the instance's zone. Each trace line has a `text` that a person can read."""
    zone = ZoneInfo(row["zone"])
    trace = [
        line
        | {"text": describe(line, zone)}
        | {name: _time(line[name], zone) for name in ("at", "until") if name in line}
        for line in await services.get(Instances).trace(row) + outside_ending(row)
    ]
    return standing(row) | {"ctx": from_text(row["state"])["ctx"] if "state" in row else {}, "trace": trace}


def standing(row: Document) -> JsonObject:
    """Where an entry is, and what it waits for."""
    zone, live = ZoneInfo(row["zone"]), row["status"] == "running"
    return _listed(row) | {
        "entry": row["entry"],
        "customerId": row.get("customer"),
        "startedAt": _time(row["startedAt"], zone),
        "endedAt": None if live else _time(row.get("endedAt"), zone),
        "stepEnteredAt": _time(row.get("stepEnteredAt"), zone),
        "nextTimerAt": _time(row.get("nextTimerAt"), zone) if live else None,
        "waiting": [wait | {"until": _time(wait["until"], zone)} for wait in row.get("waiting", ()) if live],
        "error": row.get("error"),
    }


def outside_ending(row: Document) -> list[Document]:
    """The trace's last line, if it was ended from outside and its workflow has not seen that, or never will."""
    if row["status"] == "running" or "state" not in row or from_text(row["state"])["status"] != "running":
        return []
    return [{"at": row["endedAt"], "kind": "ended", "step": None, "status": row["status"], "reason": row["reason"]}]


def _time(value: int | None, zone: ZoneInfo) -> str | None:
    return format_time(value, zone) if value else None


def _listed(row: Document) -> JsonObject:
    return {name: row.get(name) for name in _LISTED}
