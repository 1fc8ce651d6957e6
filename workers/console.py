"""The console's process. Any number may run."""

import asyncio
from functools import partial

import structlog

from adapters.background import Tasks, until_it_works
from adapters.mongo.indexes import make_indexes
from adapters.services import Services
from adapters.settings import Settings
from console.app import make_app
from workers.http import listen, serve_http
from workers.process import run_process

log = structlog.get_logger()


def run_console(settings: Settings, *, host: str, port: int) -> None:
    run_process("console", settings, partial(_serve, host=host, port=port))


async def _serve(services: Services, stop: asyncio.Event, *, host: str, port: int) -> None:
    chores = Tasks()
    with listen(host, port) as listener:
        chores.spawn(until_it_works("indexes.failed", partial(make_indexes, services)))
        log.info("console.listening", host=host, port=port)
        await serve_http(make_app(services), listener, stop)
        await chores.finish()
    log.info("console.stopped")
