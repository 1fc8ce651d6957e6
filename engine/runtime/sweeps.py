"""Sweeps that repeat: the schedules that the settings ask for, and the job that each run of a schedule submits."""

from collections.abc import Awaitable, Callable

from temporalio import activity

from adapters.crm.schedules import SweepSchedules
from adapters.services import Services
from engine.operations.jobs import store_message
from genjin.actions.crm import CHECK_REQUISITIONS_TO_ARCHIVE, SWEEP_ACTIVITY
from genjin.crm.keys import ASSUMED_KEYS
from genjin.jsondata import JsonObject, digest, to_bytes
from workflows.sweep import ScheduledSweep

WORKFLOWS: list[type] = [ScheduledSweep]


async def schedule_sweeps(services: Services) -> None:
    schedules = services.get(SweepSchedules)
    for workspace, settings in services.settings.workspaces.items():
        if archive := settings.archive:
            await schedules.put(workspace, archive.move_group_id, archive.days, archive.every, begin_now=True)
    await schedules.drop_unlisted()


def activities(services: Services) -> list[Callable[..., Awaitable[None]]]:
    @activity.defn(name=SWEEP_ACTIVITY)
    async def submit_sweep(data: JsonObject, tick: str) -> None:
        message = {"type": CHECK_REQUISITIONS_TO_ARCHIVE.name, "data": data | {"every": None}}
        await store_message(services, to_bytes(message), f"scheduled-{digest(tick, length=16)}", keys=ASSUMED_KEYS)

    return [submit_sweep]
