"""One run of a scheduled flow.

A run that falls due is an event in the inbox, which stays unrouted until every customer is stored. So a run is never
made twice, another worker takes over from one that dies, and a run that is refused is a dead letter like any other.
"""

import asyncio
from dataclasses import replace

from adapters.background import forever
from adapters.checkpoints import checkpoint
from adapters.clock import now_ms, sleep
from adapters.mongo.audit import Audit
from adapters.mongo.catalog import Catalog
from adapters.mongo.enrolments import Enrolments
from adapters.mongo.inbox import Inbox, StoredEvent
from adapters.mongo.leases import LEASE
from adapters.mongo.verdicts import Verdicts
from adapters.services import Service, Services
from engine.reports.audience import Judged, judge_contacts
from engine.runtime.customer_records import RecordKeeper
from genjin.customers.audience import scheduled_event, trigger_data
from genjin.durations import DAY, format_duration
from genjin.events import CUSTOMER, EMPLOYEE, Event
from genjin.jsondata import digest
from genjin.language.definition import Flow
from genjin.routing import Refusal
from genjin.times import from_ms

RUN_DUE = "genjin.runDue"

_PAGE = 500
_RUNS_AT_ONCE = 4
_OVER_LIMIT_IN = "overLimitInVersion"


class RunRefused(Exception):
    """Only a person can let the run go ahead, by redriving its dead letter."""


def is_a_due_run(event: Event) -> bool:
    return event.type == RUN_DUE and event.source == "schedule"


class ScheduledRuns(Service):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._inbox = services.get(Inbox)
        self._places = asyncio.Semaphore(_RUNS_AT_ONCE)

    async def fall_due(self, workspace: str, flow: str, run_at: int) -> None:
        """Safe to repeat. A time of day that comes twice, when clocks are put back, is one run."""
        event_id = f"run-{digest(flow, self._local_time(workspace, run_at))}"
        data = {"flow": flow, "runAt": run_at}
        due = Event(id=event_id, type=RUN_DUE, time=run_at, data=data, source="schedule", only_flow=flow)
        await self._inbox.store(workspace, [due])

    async def run(self, due: StoredEvent) -> None:
        """The caller has the event's lease, and this keeps it until the run is done."""
        renewing = asyncio.create_task(forever("run", lambda: self._inbox.route_later(due, LEASE), pause=LEASE // 4))
        try:
            # Temporal's clock may be ahead of MongoDB's, and the inbox takes no event from the future.
            await sleep(max(0, due.event.data["runAt"] - now_ms()))
            async with self._places:
                await self._run(due)
        finally:
            renewing.cancel()
            await asyncio.gather(renewing, return_exceptions=True)

    async def _run(self, due: StoredEvent) -> None:
        workspace, name, run_at = due.workspace, due.event.data["flow"], due.event.data["runAt"]
        the_run = f"the run of {name} at {self._local_time(workspace, run_at)}"
        live = await self._services.get(Catalog).of(workspace)
        flow = live.flows[name]
        if not (flow.trigger and flow.trigger.max_audience) or live.is_paused(name):
            cause = "the flow is paused" if flow.schedule else "the flow no longer has a schedule"
            if due.redriven:
                raise RunRefused(f"{the_run} was not made, since {cause}")
            await self._audit(due, f"skipped, since {cause}")
            return
        if (late := now_ms() - run_at) > DAY and not due.redriven:
            raise RunRefused(f"{the_run} was skipped, since it was {format_duration(late // 1000 * 1000)} late")

        is_allowed = due.redriven and due.event.data.get(_OVER_LIMIT_IN) == flow.version
        most = None if is_allowed else flow.trigger.max_audience
        audience, matched, errors = await self._gather(workspace, flow, run_at, most)
        if matched > len(audience):
            await self._inbox.amend(due, due.event.data | {_OVER_LIMIT_IN: flow.version})
            raise RunRefused(
                f"{the_run} started nobody: {matched} customers match, and maxAudience is {most}. "
                "Redrive it to start them all, or publish another audience first"
            )
        async with self._services.get(Enrolments).under_way(workspace, name):
            for start in range(0, len(audience), _PAGE):
                page = [
                    {CUSTOMER: customer, EMPLOYEE: employee} for customer, employee in audience[start : start + _PAGE]
                ]
                await self._inbox.store(workspace, [scheduled_event(name, run_at, data) for data in page])
                checkpoint("run stored", name)
        await self._audit(due, f"{matched} matched" + (f", and {errors} could not be evaluated" if errors else ""))

    async def _gather(
        self, workspace: str, flow: Flow, run_at: int, most: int | None
    ) -> tuple[list[tuple[str, str | None]], int, int]:
        """Up to `most` customers with their employees, how many matched in all, and how many could not be judged."""
        await self._services.get(RecordKeeper).take_unrouted(workspace)
        audience: list[tuple[str, str | None]] = []
        matched = errors = 0
        async for page in judge_contacts(self._services, workspace, flow, run_at):
            matches = [judged.record for judged in page if judged.outcome == "matches"]
            failures = [judged for judged in page if judged.outcome == "error"]
            matched, errors = matched + len(matches), errors + len(failures)
            if most is None or matched <= most:
                audience += [(record.id, record.latest_employee) for record in matches]
            await asyncio.gather(*(self._record_error(workspace, flow, run_at, judged) for judged in failures))
        return audience, matched, errors

    async def _record_error(self, workspace: str, flow: Flow, run_at: int, judged: Judged) -> None:
        """So that `why` and `stats` tell of it, as they do for a trigger's `when`."""
        event = replace(scheduled_event(flow.name, run_at, trigger_data(judged.record)), stored=run_at)
        await self._services.get(Verdicts).record(workspace, event, Refusal(flow.name, "error", judged.error or ""))

    async def _audit(self, due: StoredEvent, outcome: str) -> None:
        detail = f"{self._local_time(due.workspace, due.event.data['runAt'])}: {outcome}"
        await self._services.get(Audit).add(due.workspace, "schedule", "run", flow=due.event.only_flow, detail=detail)

    def _local_time(self, workspace: str, time: int) -> str:
        return f"{from_ms(time, self._services.settings.workspace(workspace).zone):%Y-%m-%d %H:%M:%S}"
