"""The bridge: takes callbacks, API calls and queue messages, and makes them durable. Any number may run."""

import asyncio
import contextlib
import socket
from collections.abc import Iterator
from functools import partial

import structlog
import uvicorn

from adapters.background import Tasks
from adapters.mongo.indexes import make_indexes
from adapters.services import Services
from adapters.settings import Settings
from bridge.app import make_app
from bridge.queue import make_consumer
from genjin.errors import Conflict
from workers.process import run_process, until_it_works

log = structlog.get_logger()

_STOP_GRACE_S = 10
_BACKLOG = 4096


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process handles them, so that the consumer stops as cleanly as the server."""
        yield


def run_bridge(settings: Settings, *, host: str, port: int) -> None:
    run_process("bridge", settings, partial(serve_bridge, host=host, port=port))


async def serve_bridge(services: Services, stop: asyncio.Event, *, host: str, port: int) -> None:
    consumer, tasks = make_consumer(services), Tasks()
    config = uvicorn.Config(
        make_app(services, consumer),
        lifespan="off",
        log_config=None,
        # The gateway's secret is in the path.
        access_log=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_graceful_shutdown=_STOP_GRACE_S,
    )
    server = _Server(config)
    with _listen(host, port) as listener:
        # Repeats are dropped by `_id` alone, so callbacks need not wait for the indexes.
        tasks.spawn(until_it_works("indexes", partial(make_indexes, services), stop))
        working = [asyncio.create_task(server.serve([listener])), asyncio.create_task(consumer.run(stop))]
        log.info("bridge.listening", host=host, port=port)
        await asyncio.wait([*working, tasks.spawn(stop.wait())], return_when=asyncio.FIRST_COMPLETED)
        stop.set()
        server.should_exit = True
        await asyncio.gather(*working, tasks.finish())
    log.info("bridge.stopped")


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise Conflict(f"cannot listen on {host}:{port}: {error.strerror}") from None
