"""What the worker and the bridge share: settings that must be there, logs, and a clean stop."""

import asyncio
import gc
import signal
from collections.abc import Awaitable, Callable

import uvloop

from adapters import tracing
from adapters.background import forever
from adapters.logs import configure_logs
from adapters.mongo.connection import Mongo
from adapters.sealing import secret_keys
from adapters.services import Services
from adapters.settings import Settings
from genjin.durations import SECOND


def run_process(name: str, settings: Settings, serve: Callable[[Services, asyncio.Event], Awaitable[None]]) -> None:
    """Run `serve` until it returns. Its event is set on SIGTERM or Ctrl-C."""
    settings.required("mongo_url")
    settings.required("amqp_url")
    secret_keys(settings)
    configure_logs(name)

    async def main() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with Services(settings) as services:
            clock = asyncio.create_task(forever("clock", services.get(Mongo).read_clock, pause=5 * SECOND))
            await serve(services, stop)
            clock.cancel()

    # Leaving out what was imported keeps collections short. Full ones stay frequent, since only they free the
    # workflows that Temporal's cache has dropped.
    gc.freeze()
    gc.set_threshold(10_000, 5, 2)
    with tracing.exporting(name):
        uvloop.run(main())
