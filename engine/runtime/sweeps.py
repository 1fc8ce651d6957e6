"""Sweeps that repeat: the schedules that the settings ask for, and the job that each run of a schedule submits."""

from collections.abc import Awaitable, Callable

from temporalio import activity

from adapters.crm.schedules import SweepSchedules
from adapters.crm.settings import Archive
from adapters.services import Services
from engine.operations.jobs import store_message
from genjin.actions.crm import CHECK_REQUISITIONS_TO_ARCHIVE, SWEEP_ACTIVITY
from genjin.crm.keys import ASSUMED_KEYS
from genjin.jsondata import JsonObject, digest, to_bytes
from workflows.sweep import ScheduledSweep

WORKFLOWS: list[type] = [ScheduledSweep]


class SweepScheduler:
    """Keeps Temporal's schedules as the workspaces' `archive` tables ask, also when those are edited."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._schedules = services.get(SweepSchedules)
        self._scheduled: dict[str, Archive | None] | None = None
        """What this worker has set. None stands for a schedule that was there before the worker started."""

    async def catch_up(self) -> None:
        if self._scheduled is None:
            self._scheduled = dict.fromkeys(await self._schedules.workspaces())
        wanted = {name: each.archive for name, each in self._services.settings.workspaces.items() if each.archive}
        for workspace, archive in wanted.items():
            if self._scheduled.get(workspace) != archive:
                await self._schedules.put(workspace, archive.move_group_id, archive.days, archive.every, begin_now=True)
                self._scheduled[workspace] = archive
        for workspace in self._scheduled.keys() - wanted.keys():
            await self._schedules.drop_if_from_settings(workspace)
            del self._scheduled[workspace]


def activities(services: Services) -> list[Callable[..., Awaitable[None]]]:
    @activity.defn(name=SWEEP_ACTIVITY)
    async def submit_sweep(data: JsonObject, tick: str) -> None:
        message = {"type": CHECK_REQUISITIONS_TO_ARCHIVE.name, "data": data | {"every": None}}
        await store_message(services, to_bytes(message), f"scheduled-{digest(tick, length=16)}", keys=ASSUMED_KEYS)

    return [submit_sweep]
