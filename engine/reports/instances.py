"""Instances as `list` and `show` give them. They read MongoDB alone, so they need no worker and no Temporal."""

from zoneinfo import ZoneInfo

from adapters.mongo.catalog import LiveFlows
from adapters.mongo.filters import InstanceFilter
from adapters.mongo.instance_search import InstanceSearch
from adapters.mongo.instances import Instances
from adapters.mongo.record import Record, Stage
from adapters.services import Services
from genjin.errors import NotFound
from genjin.jsondata import JsonObject
from genjin.language.definition import Flow
from genjin.machine.trace import describe
from genjin.times import format_time


def flow_with_instances(live: LiveFlows, workspace: str, name: str) -> Flow:
    if name not in live.flows:
        raise NotFound(f"the workspace {workspace} has no flow {name}: `genjin flows` lists those that it has")
    live.flows[name].require_trigger("name the flow that calls it")
    return live.flows[name]


async def list_instances(
    services: Services, workspace: str, wanted: InstanceFilter, *, limit: int = 100, after: str | None = None
) -> JsonObject:
    """`{items, next}`: one item per entry, in order of start."""
    records, more = await services.get(InstanceSearch).page(workspace, wanted, limit=limit, after=after)
    return {"items": [_listed(record) for record in records], "next": more}


async def show_instance(services: Services, workspace: str, instance: str, entry: int | None = None) -> JsonObject:
    return await shown(services, await services.get(InstanceSearch).one(workspace, instance, entry))


async def shown(services: Services, record: Record) -> JsonObject:
    """Times are RFC 3339 in the instance's zone. Each trace line has a `text` that a person can read."""
    zone, state = ZoneInfo(record.zone), record.state()
    trace = [
        line
        | {"text": describe(line, zone)}
        | {name: _time(line[name], zone) for name in ("at", "until") if name in line}
        for line in await services.get(Instances).trace(record) + unseen_lines(record)
    ]
    return position(record) | {"ctx": state.ctx if state else {}, "trace": trace}


def position(record: Record) -> JsonObject:
    """Where an entry is, and what it waits for."""
    zone, live = ZoneInfo(record.zone), record.status == "running"
    return _listed(record) | {
        "entry": record.entry,
        "customerId": record.customer,
        "startedAt": _time(record.started_at, zone),
        "endedAt": None if live else _time(record.ended_at, zone),
        "stepEnteredAt": _time(record.step_entered_at, zone),
        "nextTimerAt": _time(record.next_timer_at, zone) if live else None,
        "waiting": [wait | {"until": _time(wait["until"], zone)} for wait in record.waiting if live],
        "error": record.error,
    }


def unseen_lines(record: Record) -> list[JsonObject]:
    """The end of the trace, where it is something that the workflow has not seen, or never will."""
    if record.stage is Stage.STUCK and record.problem:
        return [{"at": record.problem.since, "kind": "stuck", "step": None, "message": _reason(record)}]
    if record.status == "running" or not (state := record.state()) or state.status != "running":
        return []
    return [{"at": record.ended_at, "kind": "ended", "step": None, "status": record.status, "reason": record.reason}]


def _time(value: int | None, zone: ZoneInfo) -> str | None:
    return format_time(value, zone) if value else None


def _reason(record: Record) -> str | None:
    return f"stuck: {record.problem.detail}" if record.stage is Stage.STUCK and record.problem else record.reason


def _listed(record: Record) -> JsonObject:
    return {name: getattr(record, name) for name in ("id", "flow", "version", "status", "step")} | {
        "reason": _reason(record)
    }
