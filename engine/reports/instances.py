"""Instances as `list` and `show` give them. They read MongoDB alone, so they need no worker and no Temporal."""

from typing import Any
from zoneinfo import ZoneInfo

from pydantic import ConfigDict, Field

from adapters.mongo.catalog import LiveFlows
from adapters.mongo.filters import InstanceFilter
from adapters.mongo.instance_search import InstanceSearch
from adapters.mongo.instances import Instances
from adapters.mongo.message_search import MessageSearch
from adapters.mongo.record import Record, Stage
from adapters.services import Services
from engine import wording
from engine.reports.messages import ListedMessage, listed_message
from engine.results import InWorkspace, Page, Result, Time, omitted_if_none, optional_time
from genjin.errors import NotFound
from genjin.jsondata import JsonObject
from genjin.language.definition import Flow
from genjin.machine.state import Status
from genjin.machine.trace import describe


class InstanceSummary(InWorkspace):
    id: str
    flow: str
    version: int
    status: Status
    step: str | None
    reason: str | None
    stuck: str | None = omitted_if_none(
        "Given only if it cannot move: its workflow is `lost`, keeps `failing`, or has ended and left it `behind`."
    )


class Wait(Result):
    step: str
    what: str = Field(alias="for")
    until: Time | None


class Position(InstanceSummary):
    """Where an entry is, and what it waits for."""

    entry: int
    customer_id: str | None
    started_at: Time
    ended_at: Time | None
    step_entered_at: Time | None
    next_timer_at: Time | None
    waiting: list[Wait]
    error: JsonObject | None


class TraceLine(Result):
    """Each kind of line adds fields of its own, from which its `text` is made."""

    model_config = ConfigDict(extra="allow")

    at: Time
    kind: str
    step: str | None
    text: str


class InstanceDetail(Position):
    ctx: JsonObject
    messages: list[ListedMessage]
    trace: list[TraceLine]


def flow_with_instances(live: LiveFlows, workspace: str, name: str) -> Flow:
    if name not in live.flows:
        raise NotFound(f"the workspace {workspace} has no flow {name}: `genjin flows` lists those that it has")
    live.flows[name].require_trigger("name the flow that calls it")
    return live.flows[name]


async def list_instances(
    services: Services, workspace: str, wanted: InstanceFilter, *, limit: int = 100, after: str | None = None
) -> Page[InstanceSummary]:
    """One item for each entry, in order of start."""
    records, following = await services.get(InstanceSearch).page(workspace, wanted, limit=limit, after=after)
    return Page(items=[InstanceSummary(**_summary(record)) for record in records], next=following)


async def latest_positions(
    services: Services, workspace: str, wanted: InstanceFilter, *, limit: int = 100, after: str | None = None
) -> Page[Position]:
    """One item for each entry, the latest first."""
    search = services.get(InstanceSearch)
    records, following = await search.page(workspace, wanted, limit=limit, after=after, newest_first=True)
    return Page(items=[position(record) for record in records], next=following)


async def show_instance(services: Services, workspace: str, instance: str, entry: int | None = None) -> InstanceDetail:
    return await shown(services, await services.get(InstanceSearch).one(workspace, instance, entry))


async def shown(services: Services, record: Record) -> InstanceDetail:
    zone, state = ZoneInfo(record.zone), record.state()
    lines = await services.get(Instances).trace(record) + unsaved_lines(record)
    trace = [TraceLine.model_validate(with_times(line, zone) | {"text": describe(line, zone)}) for line in lines]
    messages = [listed_message(message, zone) for message in await services.get(MessageSearch).of_entry(record.ref)]
    return InstanceDetail(**dict(position(record)), ctx=state.ctx if state else {}, messages=messages, trace=trace)


def position(record: Record) -> Position:
    zone, is_running = ZoneInfo(record.zone), record.status == "running"
    return Position(
        **_summary(record),
        entry=record.entry,
        customer_id=record.customer,
        started_at=optional_time(record.started_at, zone),
        ended_at=None if is_running else optional_time(record.ended_at, zone),
        step_entered_at=optional_time(record.step_entered_at, zone),
        next_timer_at=optional_time(record.next_timer_at, zone) if is_running else None,
        waiting=[Wait.model_validate(with_times(wait, zone)) for wait in record.waiting if is_running],
        error=record.error,
    )


def unsaved_lines(record: Record) -> list[JsonObject]:
    """The last line of the trace, if the workflow has not written it: the instance is stuck, or was ended for it."""
    if record.stage is Stage.STUCK and (problem := record.problem):
        return [{"at": problem.since, "kind": "stuck", "step": None, "message": wording.stuck(problem.detail)}]
    if record.status == "running" or not (state := record.state()) or state.status != "running":
        return []
    return [{"at": record.ended_at, "kind": "ended", "step": None, "status": record.status, "reason": record.reason}]


def with_times(stored: JsonObject, zone: ZoneInfo) -> JsonObject:
    """A stored trace line or wait, with its times as text."""
    return stored | {name: optional_time(stored[name], zone) for name in ("at", "until") if name in stored}


def _summary(record: Record) -> dict[str, Any]:
    fields = {name: getattr(record, name) for name in ("id", "flow", "version", "status", "step", "reason")}
    if record.stage is Stage.STUCK and (problem := record.problem):
        fields |= {"stuck": problem.kind, "reason": wording.stuck(problem.detail)}
    return fields
