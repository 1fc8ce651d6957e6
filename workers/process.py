"""What the worker and the bridge share: their settings, their logs, and a clean stop."""

import asyncio
import gc
import signal
from collections.abc import Awaitable, Callable

import uvloop

from adapters import tracing
from adapters.background import Tasks, forever
from adapters.logs import configure_logs
from adapters.mongo.connection import Mongo
from adapters.services import Services
from adapters.settings import Settings
from genjin.durations import SECOND
from workers.reloading import SettingsReloader, require_essentials


def run_process(name: str, settings: Settings, serve: Callable[[Services, asyncio.Event], Awaitable[None]]) -> None:
    """Run `serve` until it returns. Its event is set on SIGTERM or Ctrl-C."""
    require_essentials(settings)
    configure_logs(name)

    async def main() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with Services(settings) as services:
            loops = Tasks()
            loops.spawn(forever("clock", services.get(Mongo).read_clock, pause=5 * SECOND))
            loops.spawn(forever("settings", SettingsReloader(services).check, pause=SECOND // 2))
            await serve(services, stop)
            await loops.finish()

    # Leaving out what was imported keeps collections short. Full ones stay frequent, since only they free the
    # workflows that Temporal's cache has dropped, and a welcome waits for as long as that takes.
    gc.freeze()
    gc.set_threshold(10_000, 1, 1)
    with tracing.exporting(name):
        uvloop.run(main())
