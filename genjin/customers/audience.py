"""Whom a scheduled run starts."""

from genjin.customers.record import CustomerRecord
from genjin.events import CUSTOMER, EMPLOYEE, Event
from genjin.expressions import Scope, condition
from genjin.jsondata import JsonObject, digest
from genjin.language.rules import Trigger
from genjin.language.schedule import SCHEDULED


def trigger_data(record: CustomerRecord) -> JsonObject:
    return {CUSTOMER: record.id, EMPLOYEE: record.latest_employee}


def is_in_audience(
    trigger: Trigger, data: JsonObject, customer: JsonObject, employee: JsonObject | None, *, now: int, zone: str
) -> bool:
    """For a present contact, with their `trigger_data`. Raises `ExpressionError` if that cannot be said."""
    if trigger.audience is None:
        return True
    scope = Scope(
        ctx={}, trigger=data, event=data, customer=customer, employee=employee, started_at=now, now=now, zone=zone
    )
    return condition(trigger.audience, scope)[0]


def scheduled_event(flow: str, run_at: int, data: JsonObject) -> Event:
    """Its id is the same whenever the run is repeated, so the inbox lets each customer start once.

    Its time is the run's, so that a void which comes while the run is being stored still counts.
    """
    event_id = f"scheduled-{digest(flow, run_at, data[CUSTOMER])}"
    return Event(id=event_id, type=SCHEDULED, time=run_at, data=data, source="schedule", only_flow=flow)
