"""The worker: runs workflows and activities, and routes, starts and repairs. Any number may run."""

import asyncio
from datetime import timedelta
from functools import partial

import structlog
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from activities.instance import STOP_GRACE, InstanceActivities
from activities.registry import actions
from adapters.background import Tasks, forever, report, until_it_works
from adapters.clock import sleep
from adapters.lanes import LANES, Lane
from adapters.mongo.indexes import make_indexes
from adapters.mongo.notices import WorkNotices
from adapters.services import Services
from adapters.settings import Settings
from adapters.temporal import Temporal
from engine.runtime import crm, kf, retention, scheduling, sweeps
from engine.runtime.binding import BindingCheck, OutOfStep
from engine.runtime.customer_records import keep_records
from engine.runtime.migration import migrate
from engine.runtime.reconciler import Reconciler
from engine.runtime.router import Router
from engine.runtime.starter import Starter
from engine.runtime.task_migration import adopt_tasks
from engine.runtime.tasks import TaskRunner
from engine.runtime.waking import Waker
from engine.runtime.welcome_media import upload_welcome_media
from genjin.durations import MINUTE, SECOND
from workers.observing import Observer
from workers.process import run_process
from workers.slots import tuner
from workflows.display import SEARCH_ATTRIBUTES
from workflows.instance import WORKFLOWS

log = structlog.get_logger()

# A sleeping instance outside the cache costs the worker nothing, and replays a short history on waking.
_CACHED_WORKFLOWS = 300


def run_worker(
    settings: Settings, *, routing: bool = True, metrics_port: int | None = None, metrics_host: str = "127.0.0.1"
) -> None:
    async def serve(services: Services, stop: asyncio.Event) -> None:
        actions()
        polling, side = asyncio.Event(), Tasks()
        if metrics_port is not None:
            # Imported here, since most workers serve no HTTP and FastAPI is slow to import.
            from bridge.app import bare_app
            from bridge.health import health_router
            from workers.http import listen, serve_http

            app = bare_app(health_router(services, lambda: {"polling": polling.is_set()}))
            side.spawn(serve_http(app, listen(metrics_host, metrics_port), stop))
        stopping = side.spawn(stop.wait())
        while not stop.is_set():
            # A worker may be started before its servers, or while they are out of step. It waits for them.
            preparing = side.spawn(until_it_works("worker.waiting", partial(_prepare, services)))
            await asyncio.wait([preparing, stopping], return_when=asyncio.FIRST_COMPLETED)
            if not stop.is_set():
                await _work(services, stopping, polling, routing=routing)
        await side.finish(SECOND)
        log.info("worker.stopped")

    run_process("worker", settings, serve)


async def _prepare(services: Services) -> None:
    await make_indexes(services)
    await services.get(BindingCheck).verify()
    await services.get(Temporal).register_search_attributes(SEARCH_ATTRIBUTES)
    await migrate(services)
    await adopt_tasks(services)
    await services.get(BindingCheck).begin()


async def _work(services: Services, stopping: asyncio.Task[bool], polling: asyncio.Event, *, routing: bool) -> None:
    """Until the process is stopped, or MongoDB and Temporal are found to be out of step."""
    workers = [await _worker(services, lane) for lane in LANES]
    running = [asyncio.create_task(worker.run()) for worker in workers]
    loops = _start_loops(services, routing=routing)
    polling.set()
    log.info("worker.ready", routing=routing)
    await asyncio.wait([*running, stopping, loops.spawn(_while_in_step(services))], return_when=asyncio.FIRST_COMPLETED)

    polling.clear()
    await loops.finish()
    await services.get(Router).finish()
    await services.get(Starter).finish()
    # Workflow tasks wait for Temporal, which may be away. Another worker takes over what is left.
    await asyncio.wait([loops.spawn(worker.shutdown()) for worker in workers], timeout=STOP_GRACE / SECOND)
    await asyncio.gather(services.get(InstanceActivities).finish(), services.get(TaskRunner).finish())
    await loops.finish()
    for task in running:
        task.result() if task.done() else task.cancel()


async def _while_in_step(services: Services) -> None:
    while True:
        await sleep(SECOND)
        try:
            await services.get(BindingCheck).heartbeat()
        except OutOfStep as error:
            log.error("worker.out_of_step", cause=str(error))
            return
        except Exception as error:
            report("heartbeat.failed", error)


async def _worker(services: Services, lane: Lane) -> Worker:
    temporal = services.get(Temporal)
    scheduled_workflows = [*sweeps.WORKFLOWS, *scheduling.WORKFLOWS] if lane == "jobs" else []
    scheduled_activities = [*sweeps.activities(services), *scheduling.activities(services)] if lane == "jobs" else []
    return Worker(
        await temporal.client(),
        task_queue=temporal.task_queue(lane),
        workflows=[*WORKFLOWS, *scheduled_workflows],
        activities=[*services.get(InstanceActivities).all(), *scheduled_activities],
        # This runs workflow code on the event loop. It holds the GIL throughout, so a thread would add only hand-offs,
        # and a deadlock detector that fires when the machine is merely busy. A test pins this behaviour of the SDK.
        debug_mode=True,
        interceptors=[Observer(services)],
        max_cached_workflows=_CACHED_WORKFLOWS,
        tuner=tuner(),
        workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(8),
        # A dead worker's instances should not wait long for it.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        graceful_shutdown_timeout=timedelta(milliseconds=STOP_GRACE / 2),
    )


def _start_loops(services: Services, *, routing: bool) -> Tasks:
    loops, reconciler = Tasks(), services.get(Reconciler)
    loops.spawn(forever("notices", services.get(WorkNotices).listen, pause=50))
    loops.spawn(forever("reconcile", reconciler.repair_instances, pause=2 * SECOND))
    loops.spawn(forever("reconcile", reconciler.repair_effects, pause=2 * SECOND))
    loops.spawn(forever("retention", partial(retention.purge_when_due, services), pause=MINUTE))
    loops.spawn(scheduling.keep_schedules(services))
    loops.spawn(keep_records(services))
    loops.spawn(crm.run(services))
    loops.spawn(kf.read_accounts(services))
    loops.spawn(forever("welcome_media", partial(upload_welcome_media, services), pause=20 * SECOND))
    for lane in LANES:
        loops.spawn(forever("start", partial(services.get(Starter).start_waiting, lane)))
        if lane != "jobs":
            loops.spawn(forever("wake", partial(services.get(Waker).wake_requested, lane)))
            loops.spawn(forever("tasks", partial(services.get(TaskRunner).run_due, lane)))
        if routing and lane != "jobs":
            loops.spawn(forever("route", partial(services.get(Router).route_waiting, lane)))
    return loops
