"""The Temporal Schedule that repeats a workspace's sweep."""

from dataclasses import replace
from datetime import timedelta

from temporalio.client import (
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleIntervalSpec,
    SchedulePolicy,
    ScheduleSpec,
    ScheduleUpdate,
)
from temporalio.service import RPCError, RPCStatusCode

from adapters.services import Service, Services
from adapters.temporal import Temporal
from genjin.actions.crm import SWEEP_WORKFLOW
from genjin.durations import SECOND, parse_duration
from genjin.jsondata import digest

_FROM_SETTINGS = ":settings"
_SHORTEST_CATCHUP = 10 * SECOND


class SweepSchedules(Service):
    def __init__(self, services: Services) -> None:
        self._temporal = services.get(Temporal)
        self._services = services
        self._prefix = f"{services.settings.task_queue}:sweep:"

    async def put(self, workspace: str, move_group_id: str, days: float, every: str, *, begin_now: bool) -> None:
        """Create or replace the workspace's schedule. If an operator has paused it, it stays paused."""
        # Temporal takes an interval in whole seconds.
        schedule_id, seconds = self._prefix + workspace, parse_duration(every) // SECOND
        interval = timedelta(seconds=seconds)
        # Intervals count from the epoch, so without an offset every workspace would be swept at once.
        offset = timedelta(seconds=int(digest(workspace), 16) % seconds)
        settings = self._services.settings
        schedule = Schedule(
            action=ScheduleActionStartWorkflow(
                SWEEP_WORKFLOW,
                {"wsId": workspace, "moveGroupId": move_group_id, "days": days},
                id=schedule_id + (_FROM_SETTINGS if settings.workspace(workspace).archive else ":event"),
                task_queue=f"{settings.task_queue}-jobs",
            ),
            spec=ScheduleSpec(intervals=[ScheduleIntervalSpec(every=interval, offset=offset)]),
            # One sweep makes up for all that an outage missed.
            policy=SchedulePolicy(catchup_window=max(interval, timedelta(milliseconds=_SHORTEST_CATCHUP))),
        )
        client = await self._temporal.client()
        try:
            await client.create_schedule(schedule_id, schedule, trigger_immediately=begin_now)
        except ScheduleAlreadyRunningError:
            await client.get_schedule_handle(schedule_id).update(
                lambda present: ScheduleUpdate(replace(schedule, state=present.description.schedule.state))
            )

    async def workspaces(self) -> list[str]:
        """The workspaces that have a schedule. Temporal's list may be a moment behind."""
        listed = await (await self._temporal.client()).list_schedules()
        return [each.id.removeprefix(self._prefix) async for each in listed if each.id.startswith(self._prefix)]

    async def drop_if_from_settings(self, workspace: str) -> None:
        """Delete the workspace's schedule if the settings made it. One that a message made stays."""
        handle = (await self._temporal.client()).get_schedule_handle(self._prefix + workspace)
        try:
            action = (await handle.describe()).schedule.action
            if isinstance(action, ScheduleActionStartWorkflow) and action.id.endswith(_FROM_SETTINGS):
                await handle.delete()
        except RPCError as error:
            # Another worker has deleted it.
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
