"""The bridge: takes callbacks, API calls and queue messages, and makes them durable. Any number may run."""

import asyncio
from functools import partial

import structlog

from adapters.background import Tasks, until_it_works
from adapters.mongo.indexes import make_indexes
from adapters.services import Services
from adapters.settings import Settings
from bridge.app import make_app
from bridge.queue import make_consumer
from workers.http import listen, serve_http
from workers.process import run_process

log = structlog.get_logger()


def run_bridge(settings: Settings, *, host: str, port: int) -> None:
    run_process("bridge", settings, partial(_serve, host=host, port=port))


async def _serve(services: Services, stop: asyncio.Event, *, host: str, port: int) -> None:
    consumer, chores = make_consumer(services), Tasks()
    with listen(host, port) as listener:
        # Repeats are dropped by `_id` alone, so callbacks need not wait for the indexes.
        chores.spawn(until_it_works("indexes.failed", partial(make_indexes, services)))
        log.info("bridge.listening", host=host, port=port)
        async with asyncio.TaskGroup() as ways_in:
            ways_in.create_task(serve_http(make_app(services, consumer), listener, stop))
            ways_in.create_task(consumer.run(stop))
        await chores.finish()
    log.info("bridge.stopped")
