"""Everything about one customer, as one timeline: what came in, what each flow made of it, and where each is now."""

import asyncio
from collections.abc import Sequence
from zoneinfo import ZoneInfo

from adapters.mongo.catalog import Catalog
from adapters.mongo.dead_letters import DeadLetters
from adapters.mongo.inbox import Inbox, StoredEvent
from adapters.mongo.instance_search import InstanceSearch
from adapters.mongo.instances import Instances
from adapters.mongo.record import Record
from adapters.mongo.verdicts import Verdict, Verdicts
from adapters.services import Services
from engine.reports.instances import position, unseen_lines
from genjin import limits
from genjin.durations import MINUTE
from genjin.errors import InvalidInput
from genjin.events import Event
from genjin.jsondata import JsonObject, to_text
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
_PART_ABOUT_A_STEP = f'"step":"|"kind":"({"|".join(_MILESTONES)})"'


async def why(services: Services, workspace: str, customer: str, *, limit: int = DEFAULT_LIMIT) -> JsonObject:
    """The latest `limit` of each: events, refusals, running and ended instances. `omitted` names those with more.

    Each has a limit of its own, so that a talkative customer's messages do not push the sends out of sight.
    """
    if not customer.strip():
        raise InvalidInput("name a customer, by the customerId that their events carry")
    zone, search, key = (
        services.settings.workspace(workspace).zone,
        services.get(InstanceSearch),
        customer[: limits.ID_BYTES],
    )
    # In this order, so that an event seen as routed has its outcome among what is read after it.
    events = await services.get(Inbox).of_customer(workspace, key, limit=limit + 1)
    refusals = await services.get(Verdicts).of_customer(workspace, key, limit=limit + 1)
    running = await search.of_customer(workspace, key, running=True, limit=limit + 1)
    ended = await search.of_customer(workspace, key, running=False, limit=limit + 1)
    counts = {
        "events": len(events),
        "refusals": len(refusals),
        "running instances": len(running),
        "ended instances": len(ended),
    }
    omitted = [name for name, count in counts.items() if count > limit]
    events, refusals = events[:limit][::-1], refusals[:limit][::-1]
    by_ref = {record.ref: record for record in (*running[:limit][::-1], *ended[:limit][::-1])}
    records = sorted(by_ref.values(), key=lambda record: record.created_at)
    traces = await asyncio.gather(*(_trace(services, record, limit) for record in records))
    omitted += ["trace lines"] if any(cut for _, cut in traces) else []

    used = {refusal.event_id for refusal in refusals} | {line.get("id") for lines, _ in traces for line in lines}
    used |= {record.trigger.id for record in records if record.trigger_json}
    seen_all = set(omitted) <= {"events"} and all(record.trigger_json for record in records)
    dead = await services.get(DeadLetters).open_among([stored.key for stored in events])
    too_early = await _passed_over(services, events, records)

    def routing(stored: StoredEvent) -> str:
        if stored.queue or stored.key in dead:
            return "unrouted" if stored.queue else "deadLetter"
        return "unused" if seen_all and stored.event.id not in used else "routed"

    timeline = [
        *(_received(stored.event, routing(stored), too_early.get(stored.key, []), zone) for stored in events),
        *map(_not_started, refusals),
        *(_traced(record, line, zone) for record, (lines, _) in zip(records, traces, strict=True) for line in lines),
    ]
    timeline.sort(key=lambda item: item["at"])
    return {
        "customerId": customer,
        "found": bool(events or refusals or records),
        "timeline": [_with_times(item, zone) for item in timeline],
        "instances": [position(record) for record in records],
        "omitted": omitted,
    }


async def _passed_over(
    services: Services, events: Sequence[StoredEvent], records: Sequence[Record]
) -> dict[str, list[str]]:
    """For each event, the instances that listen for it and passed it over, because it came before their trigger."""
    found: dict[str, list[str]] = {}
    for record in records:
        if record.trigger_json and (subscription := record.subscription(await services.get(Catalog).pinned(record))):
            for stored in events:
                if subscription.is_too_early(stored.event) and subscription.is_about(stored.event):
                    found.setdefault(stored.key, []).append(record.id)
    return {key: list(dict.fromkeys(ids)) for key, ids in found.items()}


async def _trace(services: Services, record: Record, limit: int) -> tuple[list[JsonObject], bool]:
    """The latest lines about steps, the latest of the rest, and whether any were left out."""
    room = {True: 4 * limit, False: limit}
    lines = await services.get(Instances).trace(record, most_parts=4 * limit + 1, and_matching=_PART_ABOUT_A_STEP)
    kept = []
    for line in reversed(lines):
        if line["kind"] != "entered":
            is_about_a_step = bool(line["step"]) or line["kind"] in _MILESTONES
            room[is_about_a_step] -= 1
            kept += [line] if room[is_about_a_step] >= 0 else []
    begins_later = bool(lines) and lines[0]["kind"] != "started"
    return kept[::-1] + unseen_lines(record), begins_later or min(room.values()) < 0


def _item(at: int, kind: str, text: str, **details: object) -> JsonObject:
    return {"at": at, "kind": kind, "flow": None, "instance": None, "step": None, "text": text} | details


def _values(values: JsonObject) -> str:
    return f" ({', '.join(f'{name}={to_text(value)}' for name, value in values.items())})" if values else ""


def _received(event: Event, routing: str, too_early_for: list[str], zone: ZoneInfo) -> JsonObject:
    data, source = brief(event.data), _SOURCES.get(event.source, event.source)
    text = f"put on the list for {event.only_flow}" if event.only_flow else f"{event.type} came from {source}"
    text += _values({name: value for name, value in data.items() if name != "customerId"})
    if event.stored - event.time > MINUTE:
        text += f"; it happened at {from_ms(event.time, zone):%Y-%m-%d %H:%M:%S}"
    if too_early_for:
        text += f"; passed over as too early by {', '.join(too_early_for)}, whose trigger happened after it"
    details = {"id": event.id, "type": event.type, "time": event.time, "source": event.source, "data": data}
    return _item(
        event.stored, "received", text + _ROUTING[routing], **details, routing=routing, tooEarlyFor=too_early_for
    )


def _not_started(refusal: Verdict) -> JsonObject:
    text = f"did not start: {refusal.detail}{_values(refusal.values)}"
    details = {"flow": refusal.flow, "reason": refusal.reason, "eventId": refusal.event_id, "values": refusal.values}
    return _item(refusal.at, "notStarted", text, **details)


def _traced(record: Record, line: JsonObject, zone: ZoneInfo) -> JsonObject:
    text = describe(line, zone)
    if line["kind"] == "started":
        text = f"started on version {record.version}"
    elif line["kind"] == "event":
        text = f"saw {line['type']}"
    elif line.get("error", {}).get("kind") == "unknown":
        text += "; it may or may not have gone out, and genjin does not repeat it"
    # Temporal's clock may be behind MongoDB's, and nothing is to be shown before its cause.
    return line | {"at": max(line["at"], record.created_at), "flow": record.flow, "instance": record.id, "text": text}


def _with_times(item: JsonObject, zone: ZoneInfo) -> JsonObject:
    return item | {name: format_time(item[name], zone) for name in ("at", "time", "until") if item.get(name)}
