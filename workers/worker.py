"""The worker: runs workflows and activities, and routes, starts and repairs. Any number may run."""

import asyncio
from datetime import timedelta
from functools import partial

import structlog
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from activities.driver import STOP_GRACE_S, DriverActivities
from activities.registry import actions
from adapters.background import Tasks, forever
from adapters.lanes import LANES, Lane, Lanes
from adapters.mongo.bell import Bell
from adapters.mongo.indexes import make_indexes
from adapters.services import Services
from adapters.settings import Settings
from adapters.temporal import Temporal
from engine.runtime import kf, retention, sweeps
from engine.runtime.reconciler import Reconciler
from engine.runtime.router import Router
from engine.runtime.starter import Starter
from engine.runtime.welcome_media import upload_welcome_media
from workers.giving_way import GivingWay
from workers.process import run_process, until_it_works
from workflows.entry import WORKFLOWS

log = structlog.get_logger()

# A sleeping instance outside the cache costs the worker nothing, and replays a short history on waking.
_CACHED_WORKFLOWS = 300
_SLOTS = 100
_SLOW_ERRANDS = 1000


def run_worker(
    settings: Settings, *, routing: bool = True, metrics_port: int | None = None, metrics_host: str = "127.0.0.1"
) -> None:
    async def serve(services: Services, stop: asyncio.Event) -> None:
        ready, side = asyncio.Event(), Tasks()
        if metrics_port is not None:
            # Imported here, since most workers serve no HTTP and FastAPI is slow to import.
            from bridge.app import bare_app
            from bridge.health import health_router
            from workers.http import listen, serve_http

            app = bare_app(health_router(services, lambda: {"polling": ready.is_set()}))
            side.spawn(serve_http(app, listen(metrics_host, metrics_port), stop))
        await _work(services, stop, ready, routing=routing)
        await side.finish(1)

    run_process("worker", settings, serve)


async def _work(services: Services, stop: asyncio.Event, ready: asyncio.Event, *, routing: bool) -> None:
    actions()
    temporal = services.get(Temporal)
    if not (
        await until_it_works("indexes", partial(make_indexes, services), stop)
        and await until_it_works("temporal", temporal.register_search_attributes, stop)
    ):
        return
    workers = [await _worker(services, lane) for lane in LANES]
    polling = [asyncio.create_task(worker.run()) for worker in workers]
    loops = _start_loops(services, stop, routing=routing)
    ready.set()
    log.info("worker.ready", routing=routing)
    await asyncio.wait([*polling, loops.spawn(stop.wait())], return_when=asyncio.FIRST_COMPLETED)
    await loops.finish()
    await services.get(Starter).finish()
    # Workflow tasks wait for Temporal, which may be away. Another worker takes over what is left.
    draining = [loops.spawn(worker.shutdown()) for worker in workers]
    await asyncio.wait(draining, timeout=STOP_GRACE_S)
    await services.get(DriverActivities).finish()
    await loops.finish()
    for task in polling:
        task.result() if task.done() else task.cancel()
    log.info("worker.stopped")


async def _worker(services: Services, lane: Lane) -> Worker:
    has_sweeps = lane == "jobs"
    return Worker(
        await services.get(Temporal).client(),
        task_queue=services.get(Lanes).task_queue(lane),
        workflows=[*WORKFLOWS, *(sweeps.WORKFLOWS if has_sweeps else ())],
        activities=[*services.get(DriverActivities).all(), *(sweeps.activities(services) if has_sweeps else ())],
        # This runs workflow code on the event loop. It holds the GIL throughout, so a thread would add only hand-offs,
        # and a deadlock detector that fires when the machine is merely busy.
        debug_mode=True,
        interceptors=[GivingWay(services.get(Lanes), lane)],
        max_cached_workflows=_CACHED_WORKFLOWS,
        max_concurrent_workflow_tasks=_SLOTS,
        max_concurrent_local_activities=_SLOTS,
        max_concurrent_activities=_SLOW_ERRANDS,
        workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(8),
        # A dead worker's instances should not wait long for it.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        graceful_shutdown_timeout=timedelta(seconds=STOP_GRACE_S / 2),
    )


def _start_loops(services: Services, stop: asyncio.Event, *, routing: bool) -> Tasks:
    loops, reconciler = Tasks(), services.get(Reconciler)
    loops.spawn(forever("bell", services.get(Bell).listen, pause=0.05))
    loops.spawn(forever("reconcile", reconciler.repair_instances, pause=2))
    loops.spawn(forever("reconcile", reconciler.repair_effects, pause=2))
    loops.spawn(forever("retention", partial(retention.purge_in_turn, services), pause=60))
    loops.spawn(until_it_works("sweeps", partial(sweeps.schedule_sweeps, services), stop))
    loops.spawn(kf.read_accounts(services))
    loops.spawn(forever("welcome_media", partial(upload_welcome_media, services), pause=20))
    for lane in LANES:
        loops.spawn(forever("start", partial(services.get(Starter).start_waiting, lane)))
        if routing and lane != "jobs":
            loops.spawn(forever("route", partial(services.get(Router).route_waiting, lane)))
    return loops
