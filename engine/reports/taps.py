"""How many taps a list of customers would cost the busiest employee, found by simulating their instances."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

from pydantic import Field

from adapters.clock import now_ms
from adapters.services import Services
from engine.reports.backtest_records import People, todays_records
from engine.results import Result
from genjin.actions.wecom import SEND_TEXT
from genjin.durations import DAY
from genjin.events import CUSTOMER, EMPLOYEE, Event, key_text
from genjin.language.definition import Definition
from genjin.simulator.customers import MemoryCustomers
from genjin.simulator.observer import Record
from genjin.simulator.runner import Endless, Runner
from genjin.simulator.tasks import tasks
from genjin.simulator.world import World
from genjin.steps.action import ActionStep

_DAYS = 30
# Of a long list, only the employees with the most customers are simulated, until they have this many between them.
_ENOUGH_CUSTOMERS = 2000


class Taps(Result):
    employee_id: str | None = Field(description="Null where WeCom would choose the employee.")
    taps: int = Field(description="How many tasks they would be given.")
    messages: int = Field(description="How many messages are in those tasks.")
    days: int = Field(description="The period that was simulated, with customers who do not answer.")


async def forecast_taps(
    services: Services, workspace: str, definition: Definition, triggers: Sequence[Event]
) -> Taps | None:
    """None if the flow would make no task."""
    steps = (step for flow in definition.flows.values() for step in flow.by_id.values())
    if not any(isinstance(step, ActionStep) and step.action == SEND_TEXT.name for step in steps):
        return None
    settings, people = services.settings.workspace(workspace), People()
    for trigger in triggers:
        people.note(trigger)
    customers = MemoryCustomers(zone=settings.timezone, frozen=True)
    async for page in todays_records(services, workspace, [definition], people):
        customers.put(page.records, opted_out=page.opted_out)
        customers.employee_names |= page.employee_names
    world = World(zone=settings.timezone, cap=settings.message_cap, customers=customers)
    return await asyncio.to_thread(lambda: _simulate(definition, _of_the_busiest(triggers, customers), world))


def _of_the_busiest(triggers: Sequence[Event], customers: MemoryCustomers) -> list[Event]:
    by_employee: defaultdict[str, list[Event]] = defaultdict(list)
    for trigger in triggers:
        employee, customer = (key_text(trigger.data.get(name)) for name in (EMPLOYEE, CUSTOMER))
        employee = employee or (customer and customers.record(customer).latest_employee)
        by_employee[(employee or "").lower()].append(trigger)
    chosen: list[Event] = []
    for own in sorted(by_employee.values(), key=len, reverse=True):
        if len(chosen) >= _ENOUGH_CUSTOMERS:
            break
        chosen += own
    return chosen


def _simulate(definition: Definition, triggers: Sequence[Event], world: World) -> Taps | None:
    start, record = now_ms(), Record()
    runner = Runner(start=start, world=world, observer=record, emits=False)
    for flow in definition.flows.values():
        runner.publish(flow)
    # Of a flow that loops too fast to follow, the tasks so far are counted.
    with suppress(Endless):
        for trigger in triggers:
            runner.send(trigger)
        runner.run_through(start + _DAYS * DAY)
    taps, messages = Counter[str](), Counter[str]()
    for task in tasks(record):
        taps[employee := (task.employee or "").lower()] += 1
        messages[employee] += len(task.recipients)
    if not taps:
        return None
    busiest = max(taps, key=lambda employee: (taps[employee], messages[employee]))
    return Taps(employee_id=busiest or None, taps=taps[busiest], messages=messages[busiest], days=_DAYS)
