"""The most that this Temporal allows with a workflow for each event, measured with workflows that do no work."""

import asyncio
import time
from collections import defaultdict
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

from adapters.background import for_each
from benchmarks.compared import JOBS, Sample, reach, scaled
from benchmarks.contenders import empty_temporal
from benchmarks.cpu import HARNESS, Meter, settle
from benchmarks.load import new_keys
from cli.stack.servers import Stack

STEPS = {"no step": 0, "3 steps": 3}
"""A job has three local activities: its call, its result message and its save."""

_QUEUE = "floor"
_AT_ONCE = 32
_WARM_UP = 30

# Asking Temporal for each result would add to its work.
_ended: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)


@activity.defn
async def nothing() -> None:
    pass


@workflow.defn(sandboxed=False)
class Empty:
    @workflow.run
    async def run(self, steps: int) -> None:
        for _ in range(steps):
            await workflow.execute_local_activity(nothing, start_to_close_timeout=timedelta(seconds=60))
        _ended[workflow.info().workflow_id].set()


async def floor(stack: Stack, steps: int, scale: float) -> Sample:
    """As in genjin, the worker starts its own workflows, and is handed each first task in the same call."""
    with empty_temporal(stack):
        client, count = await Client.connect(stack.temporal_address), scaled(JOBS, scale)
        assert stack.temporal.pid
        pids = {"Temporal": stack.temporal.pid}

        async def run(key: str) -> None:
            await client.start_workflow(Empty.run, steps, id=key, task_queue=_QUEUE, request_eager_start=True)
            await _ended[key].wait()

        async def completed() -> int:
            return (await client.count_workflows("ExecutionStatus = 'Completed'")).count

        async with Worker(client, task_queue=_QUEUE, workflows=[Empty], activities=[nothing], debug_mode=True):
            await for_each(new_keys(_WARM_UP), run, at_once=_AT_ONCE)
            await settle(pids)
            meter, began = Meter(pids), time.monotonic()
            await for_each(new_keys(count), run, at_once=_AT_ONCE)
            seconds = time.monotonic() - began
            await settle(pids)
            cpu = meter.ms_each(count)
            await reach(completed, _WARM_UP + count, "completed workflows")
    return Sample(events=count, value=count / seconds, cpu_ms={"worker": cpu[HARNESS], "Temporal": cpu["Temporal"]})
