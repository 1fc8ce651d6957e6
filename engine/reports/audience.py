"""Whom a scheduled flow would start. A run and `genjin audience` both find out here."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from adapters.clock import now_ms
from adapters.mongo.catalog import Catalog
from adapters.mongo.customer_values import CustomerValues
from adapters.mongo.customers import CustomerFilter, Customers
from adapters.mongo.employees import Employees
from adapters.mongo.opt_outs import OptOuts
from adapters.services import Services
from engine.results import Result, Time, optional_time
from genjin.check import load_flows
from genjin.customers.audience import is_in_audience, trigger_data
from genjin.customers.record import CustomerRecord
from genjin.errors import ExpressionError, InvalidInput
from genjin.expressions.reads import reads
from genjin.jsondata import JsonObject
from genjin.language.definition import Flow
from genjin.times import format_time

# A worker does nothing else while it judges a page, and a welcome may be waiting.
_PAGE = 200
_CONTACTS = CustomerFilter(contacts_only=True)


@dataclass(frozen=True, slots=True, kw_only=True)
class Judged:
    record: CustomerRecord
    opted_out: bool
    outcome: Literal["matches", "differs", "error"]
    error: str | None = None


class AudienceMember(Result):
    customer_id: str
    name: str | None
    employee_id: str | None
    error: str | None
    """Why the condition cannot be evaluated for this customer."""


class Audience(Result):
    flow: str
    as_of: Time
    next_run: Time | None
    """Null if the flow runs once, and that time has passed."""
    considered: int
    """The present contacts."""
    matched: int
    """`reenter`, `rollout` and `exclusive` may still refuse some of them."""
    opted_out: int
    """How many of the matched have opted out. They start, and get only transactional messages."""
    errors: int
    """The customers for whom the condition cannot be evaluated. They do not start."""
    max_audience: int
    over_limit: bool
    examples: list[AudienceMember]
    error_examples: list[AudienceMember]
    imported_at: Time | None
    """When `genjin sync` last finished. If it never has, customers from before genjin are missing."""


async def judge_contacts(services: Services, workspace: str, flow: Flow, now: int) -> AsyncIterator[list[Judged]]:
    """Every present contact, a page at a time."""
    assert flow.trigger
    trigger, settings = flow.trigger, services.settings.workspace(workspace)
    reads_employee = "employee" in reads(trigger.audience, expression=True)
    employees: dict[str | None, JsonObject | None] = {}

    def judge(record: CustomerRecord, opted_out: bool) -> Judged:
        customer, employee = record.values(settings.zone, opted_out=opted_out), employees.get(record.latest_employee)
        try:
            matches = is_in_audience(trigger, trigger_data(record), customer, employee, now=now, zone=settings.timezone)
        except ExpressionError as error:
            return Judged(record=record, opted_out=opted_out, outcome="error", error=str(error))
        return Judged(record=record, opted_out=opted_out, outcome="matches" if matches else "differs")

    async for page in services.get(Customers).each(workspace, _CONTACTS, size=_PAGE):
        opted_out = await services.get(OptOuts).among(workspace, (record.id for record in page))
        for employee in {record.latest_employee for record in page} - employees.keys() if reads_employee else ():
            employees[employee] = await services.get(CustomerValues).employee(workspace, employee)
        yield [judge(record, record.id in opted_out) for record in page]


async def count_audience(
    services: Services,
    workspace: str,
    flow: Flow,
    *,
    at: int | None = None,
    examples: int = 10,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Audience:
    """By today's records, for a run now or `at` that time. The flow need not be published."""
    if not (flow.trigger and flow.trigger.schedule and flow.trigger.max_audience):
        raise InvalidInput(f"{flow.name} has no audience, since its trigger has no schedule")
    zone, now = services.settings.workspace(workspace).zone, now_ms()
    total = await services.get(Customers).count(workspace, _CONTACTS)
    counts = dict.fromkeys(("matches", "differs", "error"), 0)
    shown: dict[str, list[AudienceMember]] = {"matches": [], "error": []}
    opted_out = 0
    async for page in judge_contacts(services, workspace, flow, at or now):
        for judged in page:
            counts[judged.outcome] += 1
            opted_out += judged.opted_out and judged.outcome == "matches"
            if judged.outcome in shown and counts[judged.outcome] <= examples:
                shown[judged.outcome].append(_member(judged))
        progress(sum(counts.values()), total)
    return Audience(
        flow=flow.name,
        as_of=format_time(at or now // 1000 * 1000, zone),
        next_run=optional_time(flow.trigger.schedule.next_run(zone, after=now), zone),
        considered=sum(counts.values()),
        matched=counts["matches"],
        opted_out=opted_out,
        errors=counts["error"],
        max_audience=flow.trigger.max_audience,
        over_limit=counts["matches"] > flow.trigger.max_audience,
        examples=shown["matches"],
        error_examples=shown["error"],
        imported_at=optional_time((await services.get(Employees).last_import(workspace)).ended_at or None, zone),
    )


async def load_drafts(services: Services, workspace: str, texts: Mapping[str, str]) -> list[Flow]:
    """The flows of the files (name to text), checked beside the live ones."""
    live = await services.get(Catalog).of(workspace)
    return [each.flow for each in await asyncio.to_thread(load_flows, texts, others=live.flows)]


def _member(judged: Judged) -> AudienceMember:
    record = judged.record
    return AudienceMember(
        customer_id=record.id, name=record.name, employee_id=record.latest_employee, error=judged.error
    )
