"""Temporal as its tutorials use it, with a worker set up for speed, in two processes: `front` and `worker`."""

import sys
from contextlib import suppress
from typing import Any

import uvloop
from temporalio import activity
from temporalio.client import Client
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

from benchmarks.baselines.calls import Calls, Setup
from benchmarks.baselines.front import READY, serve_front
from benchmarks.baselines.textbook_workflows import Flow, Job, Welcome

_TASK_QUEUE = "textbook"
_SLOTS, _POLLERS = 200, 16


async def front(setup: Setup) -> None:
    client = await Client.connect(setup.store)

    async def start(kind: str, id: str, argument: Any) -> None:
        with suppress(WorkflowAlreadyStartedError):
            once = WorkflowIDReusePolicy.REJECT_DUPLICATE
            await client.start_workflow(kind, argument, id=id, task_queue=_TASK_QUEUE, id_reuse_policy=once)

    await serve_front(setup, start)


async def worker(setup: Setup) -> None:
    calls = Calls(setup)
    await calls.connect()

    @activity.defn
    async def request(url: str) -> Any:
        return await calls.request(url)

    @activity.defn
    async def report(handler: dict[str, Any], result: Any) -> None:
        await calls.report(handler, result)

    @activity.defn
    async def welcome(code: str) -> bool:
        return await calls.welcome(code)

    client = await Client.connect(setup.store)
    work = Worker(
        client,
        task_queue=_TASK_QUEUE,
        workflows=[Job, Flow, Welcome],
        activities=[request, report, welcome],
        # Like genjin's worker, it has no sandbox and runs workflow code on the event loop.
        workflow_runner=UnsandboxedWorkflowRunner(),
        debug_mode=True,
        max_concurrent_workflow_tasks=_SLOTS,
        max_concurrent_activities=_SLOTS,
        workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(_POLLERS),
        activity_task_poller_behavior=PollerBehaviorSimpleMaximum(_POLLERS),
    )
    print(READY, flush=True)
    await work.run()


if __name__ == "__main__":
    uvloop.run({"front": front, "worker": worker}[sys.argv[1]](Setup.given()))
