"""The Temporal Schedules that genjin keeps for its flows and its imports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from temporalio.client import (
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleCalendarSpec,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleRange,
    ScheduleSpec,
    ScheduleState,
    ScheduleUpdate,
    ScheduleUpdateInput,
)
from temporalio.service import RPCError, RPCStatusCode

from adapters.services import Service, Services
from adapters.temporal import RPC_TIMEOUT, Temporal, unavailable
from genjin.identity import instance_id
from genjin.jsondata import digest

_KINDS = ("flow", "sync")
_OUR_NOTE = "Kept by genjin"


@dataclass(frozen=True, slots=True, kw_only=True)
class WantedSchedule:
    workflow: str
    arguments: tuple[str, ...]
    calendar: dict[str, Sequence[int]]
    """The values of each of the fields of Temporal's calendar that is not left open."""
    zone: str
    paused: bool = False
    may_overlap: bool = False

    @property
    def note(self) -> str:
        """Shown in Temporal's UI. A listing has it too, so it tells whether the Schedule is up to date."""
        return f"{_OUR_NOTE} ({digest(repr(self), length=12)})"


class Schedules(Service):
    def __init__(self, services: Services) -> None:
        self._temporal = services.get(Temporal)
        self._prefix = services.settings.task_queue

    def flow_schedule_id(self, workspace: str, flow: str) -> str:
        return instance_id(self._prefix, "flow", workspace, flow)

    def sync_schedule_id(self, workspace: str) -> str:
        return instance_id(self._prefix, "sync", workspace)

    async def notes(self) -> dict[str, str | None]:
        """The note of each that exists, by its id. Temporal's listing lags a little behind its state."""
        client, ours = await self._temporal.client(), tuple(f"{instance_id(self._prefix, kind)}:" for kind in _KINDS)
        try:
            listed = [each async for each in await client.list_schedules(rpc_timeout=RPC_TIMEOUT)]
        except RPCError as error:
            raise unavailable(error) from None
        return {each.id: each.schedule.state.note for each in listed if each.schedule and each.id.startswith(ours)}

    async def put(self, schedule_id: str, wanted: WantedSchedule) -> bool:
        """Create or replace it. False if somebody has paused it in Temporal: it then stays paused."""
        ranges: dict[str, Any] = {
            name: [ScheduleRange(value) for value in values] for name, values in wanted.calendar.items()
        }
        overlap = ScheduleOverlapPolicy.ALLOW_ALL if wanted.may_overlap else ScheduleOverlapPolicy.SKIP
        schedule = Schedule(
            action=ScheduleActionStartWorkflow(
                wanted.workflow, args=wanted.arguments, id=schedule_id, task_queue=self._temporal.task_queue("jobs")
            ),
            spec=ScheduleSpec(calendars=[ScheduleCalendarSpec(**ranges)], time_zone_name=wanted.zone),
            policy=SchedulePolicy(overlap=overlap),
            state=ScheduleState(note=wanted.note, paused=wanted.paused),
        )
        is_ours = True

        def update(present: ScheduleUpdateInput) -> ScheduleUpdate:
            nonlocal is_ours
            state = present.description.schedule.state
            is_ours = not state.paused or (state.note or "").startswith(_OUR_NOTE)
            return ScheduleUpdate(schedule if is_ours else replace(schedule, state=state))

        client = await self._temporal.client()
        try:
            try:
                await client.create_schedule(schedule_id, schedule, rpc_timeout=RPC_TIMEOUT)
            except ScheduleAlreadyRunningError:
                await client.get_schedule_handle(schedule_id).update(update, rpc_timeout=RPC_TIMEOUT)
        except RPCError as error:
            raise unavailable(error) from None
        return is_ours

    async def delete(self, schedule_id: str) -> None:
        try:
            await (await self._temporal.client()).get_schedule_handle(schedule_id).delete(rpc_timeout=RPC_TIMEOUT)
        except RPCError as error:
            # Another worker may have deleted it.
            if error.status != RPCStatusCode.NOT_FOUND:
                raise unavailable(error) from None
