"""Decides how many workflow tasks a lane runs at once, and keeps room for the workflows that this worker starts.

When a thousand timers fire together, their tasks wait in Temporal's queue. A start that finds no free slot would join
the end of that queue. One that finds a slot is handed its first task in the same call, ahead of them all.
"""

import asyncio
import contextlib

from temporalio.worker import (
    CustomSlotSupplier,
    FixedSizeSlotSupplier,
    SlotMarkUsedContext,
    SlotPermit,
    SlotReleaseContext,
    SlotReserveContext,
    WorkerTuner,
)

# Every task under way slows a new customer's. With fewer, timers whose steps call a slow host would be served slowly.
_POLLED_TASKS = 32
# A workflow runs one local activity at a time, so these are never the limit.
_LOCAL_ACTIVITIES = 300
_SLOW_EFFECTS = 1000


def tuner() -> WorkerTuner:
    return WorkerTuner.create_composite(
        workflow_supplier=_WorkflowSlots(),
        activity_supplier=FixedSizeSlotSupplier(_SLOW_EFFECTS),
        local_activity_supplier=FixedSizeSlotSupplier(_LOCAL_ACTIVITIES),
        nexus_supplier=FixedSizeSlotSupplier(1),
    )


class _ForPolling(SlotPermit):
    def __init__(self, slots: asyncio.Semaphore) -> None:
        self.slots = slots


class _WorkflowSlots(CustomSlotSupplier):
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._for_polling = asyncio.Semaphore(_POLLED_TASKS)

    async def reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit:
        await self._for_polling.acquire()
        return _ForPolling(self._for_polling)

    def try_reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit:
        """For a start. `Lanes` limits how many of those are under way."""
        return SlotPermit()

    def mark_slot_used(self, ctx: SlotMarkUsedContext) -> None:
        pass

    def release_slot(self, ctx: SlotReleaseContext) -> None:
        """The SDK calls this from a thread of its own, even after the process's event loop has closed."""
        if isinstance(ctx.permit, _ForPolling):
            with contextlib.suppress(RuntimeError):
                self._loop.call_soon_threadsafe(ctx.permit.slots.release)
