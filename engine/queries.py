"""Instances as `list` and `show` give them. They read MongoDB alone, so they need no worker and no Temporal."""

from dataclasses import dataclass
from typing import get_args
from zoneinfo import ZoneInfo

from adapters.mongo.connection import Document
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Ledger
from adapters.services import Services
from engine.paging import between, page
from genjin.errors import InvalidInput, NotFound
from genjin.identity import ref_of
from genjin.jsondata import JsonObject, from_text
from genjin.state import Status
from genjin.times import format_time
from genjin.trace import describe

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
    return query | between("createdAt", wanted.since, wanted.until)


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
    zone, live = ZoneInfo(row["zone"]), row["status"] == "running"

    def time(value: int | None) -> str | None:
        return format_time(value, zone) if value else None

    lines = await services.get(Instances).trace(row)
    if not live and "state" in row and from_text(row["state"])["status"] == "running":
        # It was ended from outside, and its workflow has not seen that, or never will.
        lines.append({"at": row["endedAt"], "kind": "ended", "step": None} | {n: row[n] for n in ("status", "reason")})
    trace = [
        line
        | {"text": describe(line, zone), "at": time(line["at"])}
        | ({"until": time(line["until"])} if "until" in line else {})
        for line in lines
    ]
    return _listed(row) | {
        "entry": row["entry"],
        "customerId": row.get("customer"),
        "startedAt": time(row["startedAt"]),
        "endedAt": None if live else time(row.get("endedAt")),
        "ctx": from_text(row["state"])["ctx"] if "state" in row else {},
        "stepEnteredAt": time(row.get("stepEnteredAt")),
        "nextTimerAt": time(row.get("nextTimerAt")) if live else None,
        "waiting": [wait | {"until": time(wait["until"])} for wait in row.get("waiting", ()) if live],
        "error": row.get("error"),
        "trace": trace,
    }


def _listed(row: Document) -> JsonObject:
    return {name: row.get(name) for name in _LISTED}
