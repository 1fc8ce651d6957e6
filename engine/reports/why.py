"""Everything about one customer, as one timeline: what came in, what each flow made of it, and where each is now."""

import asyncio
from collections.abc import Sequence
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field, computed_field

from adapters.mongo.catalog import Catalog
from adapters.mongo.customers import Customers
from adapters.mongo.dead_letters import DeadLetters
from adapters.mongo.inbox import Inbox, StoredEvent
from adapters.mongo.instance_search import InstanceSearch
from adapters.mongo.instances import Instances
from adapters.mongo.message_search import MessageSearch
from adapters.mongo.opt_outs import OptOuts
from adapters.mongo.record import Record
from adapters.mongo.verdicts import Verdict, Verdicts
from adapters.services import Services
from engine import wording
from engine.reports.customers import find_customer
from engine.reports.instances import Position, TraceLine, position, unsaved_lines, with_times
from engine.reports.messages import ListedMessage, listed_message
from engine.results import Result, Time, omitted_if_none
from genjin import limits
from genjin.customers.aliases import AliasRules
from genjin.durations import MINUTE
from genjin.errors import InvalidInput
from genjin.events import Event
from genjin.jsondata import JsonObject
from genjin.machine.trace import brief
from genjin.times import format_time

DEFAULT_LIMIT = 50
HIGHEST_LIMIT = 1000

_MILESTONES = ("started", "ended", "retried")
_PART_ABOUT_A_STEP = f'"step":"|"kind":"({"|".join(_MILESTONES)})"'

Routing = Literal["routed", "unrouted", "deadLetter", "unused"]


class Received(Result):
    """An event that was stored."""

    at: Time
    kind: Literal["received"] = "received"
    flow: None = None
    instance: None = None
    step: None = None
    id: str
    type: str
    time: Time = Field(description="When it happened.")
    came_late: bool = Field(description="True if it was stored over a minute after it happened.")
    source: str
    data: JsonObject
    enrolled_in: str | None = omitted_if_none("The flow, if the event is a row of an enrolled list.")
    routing: Routing
    unknown_aliases: dict[str, str] | None = omitted_if_none(
        "The aliases by which it names its customer, if no customer had them when it was stored."
    )
    too_early_for: list[str] = Field(
        description="The instances that listen for it, and passed it over because it happened before their trigger."
    )

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        return wording.received(self)


class NotStarted(Result):
    """A trigger that a flow refused."""

    at: Time
    kind: Literal["notStarted"] = "notStarted"
    flow: str
    instance: None = None
    step: None = None
    event_id: str
    reason: str
    detail: str
    values: JsonObject = Field(description="What the trigger's condition read.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        return wording.not_started(self)


class Traced(TraceLine):
    """A line of an instance's trace."""

    flow: str
    instance: str


TimelineLine = Received | NotStarted | Traced


class Story(Result):
    customer_id: str = Field(description="If no customer has the id, alias or name that was asked for, that text.")
    name: str | None
    opted_out: bool
    found: bool = Field(description="False if nothing is known about this id.")
    timeline: list[TimelineLine]
    instances: list[Position]
    messages: list[ListedMessage]
    omitted: list[str] = Field(
        description="The kinds of item of which there are earlier ones than `limit` let through."
    )


async def why(services: Services, workspace: str, who: str, *, limit: int = DEFAULT_LIMIT) -> Story:
    """Tell the latest `limit` events, refusals, running instances, ended instances and messages.

    `who` is an id, an alias or a whole name.
    Each kind has a limit of its own, so that a talkative customer's chat does not push the sends out of sight.
    """
    if not who.strip():
        raise InvalidInput("name a customer, by the customerId that their events carry, an alias or their name")
    settings, search = services.settings.workspace(workspace), services.get(InstanceSearch)
    zone, rules, customer = settings.zone, settings.alias_rules, await find_customer(services, workspace, who) or who
    known = await services.get(Customers).get(workspace, customer)
    opted_out = await services.get(OptOuts).is_opted_out(workspace, customer)
    aliases = [*rules.among(known.aliases), *rules.among(dict.fromkeys(rules.names, who))]
    key = customer[: limits.ID_BYTES]
    # In this order, so that an event seen as routed has its outcome among what is read after it.
    events = await services.get(Inbox).of_customer(workspace, key, limit=limit + 1)
    unresolved = await services.get(Inbox).with_unknown_alias(workspace, aliases, limit=limit + 1)
    refusals = await services.get(Verdicts).of_customer(workspace, key, limit=limit + 1)
    if unresolved:
        events = sorted([*events, *unresolved], key=lambda stored: -stored.event.position)
        refusals += await services.get(Verdicts).of_events(workspace, [stored.event for stored in unresolved])
        refusals.sort(key=lambda refusal: -refusal.at)
    running = await search.of_customer(workspace, key, running=True, limit=limit + 1)
    ended = await search.of_customer(workspace, key, running=False, limit=limit + 1)
    messages = await services.get(MessageSearch).of_customer(workspace, key, limit=limit + 1)
    counts = {
        "events": len(events),
        "refusals": len(refusals),
        "running instances": len(running),
        "ended instances": len(ended),
        "messages": len(messages),
    }
    omitted = [name for name, count in counts.items() if count > limit]
    events, refusals = events[:limit][::-1], refusals[:limit][::-1]
    by_ref = {record.ref: record for record in (*running[:limit][::-1], *ended[:limit][::-1])}
    records = sorted(by_ref.values(), key=lambda record: record.created_at)
    traces = await asyncio.gather(*(_trace(services, record, limit) for record in records))
    omitted += ["trace lines"] if any(is_cut for _, is_cut in traces) else []

    used = {refusal.event_id for refusal in refusals} | {line.get("id") for lines, _ in traces for line in lines}
    used |= {record.trigger.id for record in records if record.trigger_json}
    knows_every_use = set(omitted) <= {"events", "messages"} and all(record.trigger_json for record in records)
    dead = await services.get(DeadLetters).open_among([stored.key for stored in events])
    too_early = await _passed_over(services, events, records)

    def routing(stored: StoredEvent) -> Routing:
        if stored.queue or stored.key in dead:
            return "unrouted" if stored.queue else "deadLetter"
        if stored in unresolved:
            # It may have started an instance that belongs to no customer.
            return "routed"
        return "unused" if knows_every_use and stored.event.id not in used else "routed"

    timeline: list[tuple[int, TimelineLine]] = [
        *(_received(stored.event, routing(stored), too_early.get(stored.key, []), zone, rules) for stored in events),
        *(_not_started(refusal, zone) for refusal in refusals),
        *(_traced(record, line, zone) for record, (lines, _) in zip(records, traces, strict=True) for line in lines),
    ]
    return Story(
        customer_id=customer,
        name=known.name,
        opted_out=opted_out,
        found=opted_out or not known.is_empty or bool(events or refusals or records or messages),
        timeline=[line for _, line in sorted(timeline, key=lambda timed: timed[0])],
        instances=[position(record) for record in records],
        messages=[listed_message(message, zone) for message in messages[:limit][::-1]],
        omitted=omitted,
    )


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
    """The latest lines about steps, the latest of the other lines, and whether any were left out."""
    room = {"steps": 4 * limit, "others": limit}
    lines = await services.get(Instances).trace(record, most_parts=4 * limit + 1, and_matching=_PART_ABOUT_A_STEP)
    kept = []
    for line in reversed(lines):
        if line["kind"] != "entered":
            subject = "steps" if line["step"] or line["kind"] in _MILESTONES else "others"
            room[subject] -= 1
            kept += [line] if room[subject] >= 0 else []
    lacks_its_start = bool(lines) and lines[0]["kind"] != "started"
    return kept[::-1] + unsaved_lines(record), lacks_its_start or min(room.values()) < 0


def _received(
    event: Event, routing: Routing, too_early_for: list[str], zone: ZoneInfo, rules: AliasRules
) -> tuple[int, Received]:
    return event.stored, Received(
        at=format_time(event.stored, zone),
        id=event.id,
        type=event.type,
        time=format_time(event.time, zone),
        came_late=event.stored - event.time > MINUTE,
        source=event.source,
        data=brief(event.data),
        enrolled_in=event.only_flow,
        routing=routing,
        unknown_aliases=dict(rules.to_resolve(event.data)) or None,
        too_early_for=too_early_for,
    )


def _not_started(refusal: Verdict, zone: ZoneInfo) -> tuple[int, NotStarted]:
    return refusal.at, NotStarted.model_validate(with_times(dict(refusal), zone))


def _traced(record: Record, line: JsonObject, zone: ZoneInfo) -> tuple[int, Traced]:
    # Temporal's clock may be behind MongoDB's, and nothing is to be shown before its cause.
    line = line | {"at": max(line["at"], record.created_at), "flow": record.flow, "instance": record.id}
    if line["kind"] == "started":
        line["version"] = record.version
    return line["at"], Traced.model_validate(with_times(line, zone) | {"text": wording.in_timeline(line, zone)})
