"""Everything about one customer, as one timeline: what came in, what each flow made of it, and where each is now."""

import asyncio
from zoneinfo import ZoneInfo

from adapters.mongo.connection import Document
from adapters.mongo.dead_letters import DeadLetters
from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances, trigger_of
from adapters.mongo.verdicts import Verdicts
from adapters.services import Services
from engine.reports.instances import STATUSES, outside_ending, standing
from genjin import limits
from genjin.durations import MINUTE
from genjin.errors import InvalidInput
from genjin.jsondata import JsonObject, from_text, to_text
from genjin.machine.trace import brief, describe
from genjin.times import format_time, from_ms

DEFAULT_LIMIT = 50
MOST = 1000

_SOURCES = {
    "wecom": "WeCom",
    "kf": "WeCom customer service",
    "gateway": "the gateway",
    "api": "the API",
    "queue": "the queue",
    "operator": "an operator",
    "flow": "a flow",
}
_ROUTING = {
    "routed": "",
    "unrouted": "; not routed yet: it is waiting for a worker",
    "deadLetter": "; routing failed: see `genjin dead-letters list`",
    "unused": "; no flow has acted on it",
}
_MILESTONES = ("started", "ended", "retried")
_PART_WITH_A_DEED = f'"step":"|"kind":"({"|".join(_MILESTONES)})"'


async def why(services: Services, workspace: str, customer: str, *, limit: int = DEFAULT_LIMIT) -> JsonObject:
    """The latest `limit` of each: events, refusals, running and ended instances. `omitted` names those with more.

    Each has a limit of its own, so that a talkative customer's messages do not push the sends out of sight.
    """
    if not customer.strip():
        raise InvalidInput("name a customer, by the customerId that their events carry")
    zone, rows = services.settings.workspace(workspace).zone, services.get(Instances).collection
    theirs = {"customer": customer[: limits.ID_BYTES], "workspace": workspace}
    ended = {"status": {"$in": [status for status in STATUSES if status != "running"]}}
    searches = {
        "events": (services.get(Inbox).collection, theirs, "position"),
        "refusals": (services.get(Verdicts).collection, theirs, "at"),
        "running instances": (rows, theirs | {"status": "running"}, "createdAt"),
        "ended instances": (rows, theirs | ended, "createdAt"),
    }
    # In this order, so that an event seen as routed has its outcome among what is read after it.
    found = [
        await collection.find(query, sort=[(order, -1)], limit=limit + 1).to_list(None)
        for collection, query, order in searches.values()
    ]
    omitted = [name for name, documents in zip(searches, found, strict=True) if len(documents) > limit]
    events, refusals, *entries = (documents[:limit][::-1] for documents in found)
    instances = sorted({row["_id"]: row for part in entries for row in part}.values(), key=lambda row: row["createdAt"])
    traces = await asyncio.gather(*(_trace(services, row, limit) for row in instances))
    omitted += ["trace lines"] if any(cut for _, cut in traces) else []

    used = {refusal["eventId"] for refusal in refusals} | {line.get("id") for lines, _ in traces for line in lines}
    used |= {trigger_of(row).id for row in instances if "trigger" in row}
    seen_all = set(omitted) <= {"events"} and all("trigger" in row for row in instances)
    parked = {"_id": {"$in": [event["_id"] for event in events]}, "status": "open"}
    dead = await services.get(DeadLetters).collection.distinct("_id", parked)

    def routing(event: Document) -> str:
        if "queue" in event or event["_id"] in dead:
            return "unrouted" if "queue" in event else "deadLetter"
        return "unused" if seen_all and event["id"] not in used else "routed"

    timeline = [
        *(_received(event, routing(event), zone) for event in events),
        *map(_not_started, refusals),
        *(_traced(row, line, zone) for row, (lines, _) in zip(instances, traces, strict=True) for line in lines),
    ]
    timeline.sort(key=lambda item: item["at"])
    return {
        "customerId": customer,
        "found": bool(events or refusals or instances),
        "timeline": [_with_times(item, zone) for item in timeline],
        "instances": [standing(row) for row in instances],
        "omitted": omitted,
    }


async def _trace(services: Services, row: Document, limit: int) -> tuple[list[Document], bool]:
    """The latest lines about steps, the latest of the rest, and whether any were left out."""
    most_deeds, stored = 4 * limit, list(row.get("trace", ()))
    cut = False
    if row.get("spilled"):
        traces, own, latest = services.get(Instances).traces, {"ref": row["_id"]}, [("revision", -1)]
        stored += (last := await traces.find(own, sort=latest, limit=most_deeds + 1).to_list(None))
        if cut := len(last) > most_deeds:
            deeds = own | {"lines": {"$regex": _PART_WITH_A_DEED}}
            stored += await traces.find(deeds, sort=latest, limit=most_deeds).to_list(None)
    parts = {part["revision"]: part["lines"] for part in stored}
    room = {True: most_deeds, False: limit}
    kept = []
    for line in (line for revision in sorted(parts, reverse=True) for line in from_text(parts[revision])[::-1]):
        if line["kind"] != "entered":
            is_deed = bool(line["step"]) or line["kind"] in _MILESTONES
            room[is_deed] -= 1
            kept += [line] if room[is_deed] >= 0 else []
    return kept[::-1] + outside_ending(row), cut or min(room.values()) < 0


def _item(at: int, kind: str, text: str, **details: object) -> JsonObject:
    return {"at": at, "kind": kind, "flow": None, "instance": None, "step": None, "text": text} | details


def _values(values: JsonObject) -> str:
    return f" ({', '.join(f'{name}={to_text(value)}' for name, value in values.items())})" if values else ""


def _received(event: Document, routing: str, zone: ZoneInfo) -> JsonObject:
    data, source = brief(from_text(event["data"])), _SOURCES.get(event["source"], event["source"])
    what = f"put on the list for {event['onlyFlow']}" if "onlyFlow" in event else f"{event['type']} came from {source}"
    rest = _values({name: value for name, value in data.items() if name != "customerId"})
    if event["stored"] - event["time"] > MINUTE:
        rest += f"; it happened at {from_ms(event['time'], zone):%Y-%m-%d %H:%M:%S}"
    details = {name: event[name] for name in ("id", "type", "time", "source")}
    return _item(event["stored"], "received", what + rest + _ROUTING[routing], **details, data=data, routing=routing)


def _not_started(refusal: Document) -> JsonObject:
    values = from_text(refusal["values"])
    text, details = refusal["detail"] + _values(values), {name: refusal[name] for name in ("flow", "reason", "eventId")}
    return _item(refusal["at"], "notStarted", f"did not start: {text}", **details, values=values)


def _traced(row: Document, line: Document, zone: ZoneInfo) -> JsonObject:
    text = describe(line, zone)
    if line["kind"] == "started":
        text = f"started on version {row['version']}"
    elif line["kind"] == "event":
        text = f"saw {line['type']}"
    elif line.get("error", {}).get("kind") == "unknown":
        text += "; it may or may not have gone out, and genjin does not repeat it"
    # Temporal's clock may be behind ours, and nothing is to be shown before its cause.
    return line | {"at": max(line["at"], row["createdAt"]), "flow": row["flow"], "instance": row["id"], "text": text}


def _with_times(item: JsonObject, zone: ZoneInfo) -> JsonObject:
    return item | {name: format_time(item[name], zone) for name in ("at", "time", "until") if item.get(name)}
