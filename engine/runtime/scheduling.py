"""Keeps a Temporal Schedule for each scheduled flow, and one for each workspace's daily import.

Every worker compares them with the live flows and the settings. So they follow a publish that was made while Temporal
was away, and they come back in a new namespace.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from itertools import takewhile
from typing import Any, get_args

import structlog
from temporalio import activity
from temporalio.exceptions import ApplicationError

from adapters.background import forever, report
from adapters.clock import monotonic_ms, now_ms, sleep
from adapters.mongo.catalog import Catalog, LiveFlows
from adapters.schedules import Schedules, WantedSchedule
from adapters.services import Services
from engine.operations.sync import sync_customers
from engine.runtime.scheduled_runs import ScheduledRuns
from genjin.durations import HOUR, MINUTE, SECOND, parse_duration
from genjin.errors import PermanentError, Unavailable
from genjin.jsondata import JsonObject, digest
from genjin.language.holds import Weekday, is_among, parse_time_of_day
from genjin.language.schedule import Schedule
from genjin.times import from_ms, parse_time
from workflows import scheduled

log = structlog.get_logger()

WORKFLOWS: list[type] = [scheduled.ScheduledRun, scheduled.DailySync]

_COMPARE_ALL_EVERY = 10 * MINUTE
# Each workspace has a moment of its own in these hours, so that they do not all call WeCom at once.
_SYNC_FROM, _SYNC_SPREAD = 3 * HOUR, 2 * HOUR


async def keep_schedules(services: Services) -> None:
    """Runs for as long as the worker works."""
    await forever("schedules", ScheduleKeeper(services).reconcile, pause=SECOND)


class ScheduleKeeper:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._catalog, self._schedules = services.get(Catalog), services.get(Schedules)
        self._compare_all_at = 0
        self._notes: dict[str, str | None] = {}
        """The Schedules that exist, as far as this worker knows."""
        self._revisions: dict[str, int] = {}
        """The revision of each workspace whose Schedules are up to date."""
        self._flow_ids: dict[str, set[str]] = {}

    async def reconcile(self) -> None:
        """As a rule it costs one read of MongoDB. Now and then it asks Temporal what is really there."""
        if monotonic_ms() >= self._compare_all_at:
            self._notes, self._revisions = await self._schedules.notes(), {}
            self._compare_all_at = monotonic_ms() + _COMPARE_ALL_EVERY
        revisions, is_complete = await self._catalog.revisions(), True
        for workspace in (name for name, revision in revisions.items() if self._revisions.get(name) != revision):
            try:
                await self._follow_flows(workspace, await self._catalog.of(workspace))
            except Unavailable as error:
                # Temporal may refuse one workspace's Schedule, such as for a zone that it does not know.
                report("schedules.failed", error, workspace=workspace)
                is_complete = False
        syncs = {
            self._schedules.sync_schedule_id(name): _daily_sync(name, settings.timezone)
            for name, settings in self._services.settings.workspaces.items()
            if settings.wecom
        }
        for schedule_id, wanted in syncs.items():
            await self._put(schedule_id, wanted)
        for unwanted in self._notes.keys() - set(syncs).union(*self._flow_ids.values()) if is_complete else ():
            await self._schedules.delete(unwanted)
            del self._notes[unwanted]

    async def _follow_flows(self, workspace: str, live: LiveFlows) -> None:
        zone, ids = self._services.settings.workspace(workspace).timezone, set()
        for name, flow in live.flows.items():
            if flow.schedule:
                ids.add(schedule_id := self._schedules.flow_schedule_id(workspace, name))
                wanted = WantedSchedule(
                    workflow=scheduled.RUN_WORKFLOW,
                    arguments=(workspace, name, _fingerprint(flow.schedule, zone)),
                    calendar=_calendar(self._services, workspace, flow.schedule),
                    zone=zone,
                    paused=live.is_paused(name),
                    may_overlap=True,
                )
                if await self._put(schedule_id, wanted) and name in live.scheduled_since:
                    await self._make_up(workspace, name, flow.schedule, live.scheduled_since[name])
        self._flow_ids[workspace], self._revisions[workspace] = ids, live.revision

    async def _put(self, schedule_id: str, wanted: WantedSchedule) -> bool:
        if self._notes.get(schedule_id) == wanted.note:
            return True
        is_ours = await self._schedules.put(schedule_id, wanted)
        self._notes[schedule_id] = wanted.note
        return is_ours

    async def _make_up(self, workspace: str, flow: str, schedule: Schedule, since: int) -> None:
        """The latest run may have fallen due when there was no Schedule. If it was made, the inbox drops this."""
        settings, now = self._services.settings, now_ms()
        # The inbox has forgotten whether an older run was made.
        after = max(since, now - parse_duration(settings.retention.inbox))
        past = takewhile(lambda run_at: run_at <= now, schedule.runs(settings.workspace(workspace).zone, after=after))
        for latest in deque(past, maxlen=1):
            await self._services.get(ScheduledRuns).fall_due(workspace, flow, latest)


def _fingerprint(schedule: Schedule, zone: str) -> str:
    return digest(schedule.model_dump(mode="json"), zone, length=12)


def _calendar(services: Services, workspace: str, schedule: Schedule) -> dict[str, Sequence[int]]:
    """Temporal does not know China's holidays, so for `workdays` it calls every day."""
    if schedule.once:
        zone = services.settings.workspace(workspace).zone
        once = from_ms(parse_time(schedule.once, zone), zone)
        date = {"year": [once.year], "month": [once.month], "day_of_month": [once.day]}
        return {**date, "hour": [once.hour], "minute": [once.minute], "second": [once.second]}
    assert schedule.at
    at = _time_of_day(parse_time_of_day(schedule.at).seconds * SECOND)
    if not isinstance(schedule.days, list):
        return at
    # Temporal counts from Sunday.
    return at | {"day_of_week": sorted({(get_args(Weekday).index(day) + 1) % 7 for day in schedule.days})}


def _time_of_day(since_midnight: int) -> dict[str, Sequence[int]]:
    moment = from_ms(since_midnight)
    return {"hour": [moment.hour], "minute": [moment.minute], "second": [moment.second]}


def _daily_sync(workspace: str, zone: str) -> WantedSchedule:
    at = _time_of_day(_SYNC_FROM + int(digest(workspace), 16) % _SYNC_SPREAD)
    return WantedSchedule(workflow=scheduled.SYNC_WORKFLOW, arguments=(workspace,), calendar=at, zone=zone)


def activities(services: Services) -> list[Callable[..., Awaitable[Any]]]:
    @activity.defn(name=scheduled.RUN_ACTIVITY)
    async def store_run(workspace: str, name: str, fingerprint: str, run_at: int) -> bool:
        """The Schedule may be out of date, if no worker has run since the flow was changed or paused."""
        live, settings = await services.get(Catalog).of(workspace), services.settings.workspace(workspace)
        schedule = live.flows[name].schedule if name in live.scheduled_since else None
        if not schedule or fingerprint != _fingerprint(schedule, settings.timezone):
            return False
        is_day_off = schedule.days == "workdays" and not is_among(from_ms(run_at, settings.zone).date(), schedule.days)
        # Temporal gives whole seconds.
        if is_day_off or run_at + SECOND <= live.scheduled_since[name]:
            return False
        await services.get(ScheduledRuns).fall_due(workspace, name, run_at // SECOND * SECOND)
        return True

    @activity.defn(name=scheduled.SYNC_ACTIVITY)
    async def sync(workspace: str) -> JsonObject:
        """History gets the counts, and no customer's id."""
        beating = asyncio.create_task(_keep_beating())
        try:
            result = await sync_customers(services, workspace)
        except PermanentError as error:
            report("sync.failed", error, workspace=workspace)
            raise ApplicationError(error.message, non_retryable=True) from None
        finally:
            beating.cancel()
        if result.problems:
            log.warning("sync.incomplete", workspace=workspace, first=result.problems[0].message)
        return result.to_json() | {"events": len(result.events), "problems": len(result.problems)}

    return [store_run, sync]


async def _keep_beating() -> None:
    while True:
        activity.heartbeat()
        await sleep(scheduled.SYNC_HEARTBEAT.seconds * SECOND)
