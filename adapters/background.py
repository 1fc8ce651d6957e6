"""Tasks that outlive the call that began them, and loops that outlive an outage."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NoReturn, TypeVar

import structlog
from pymongo.errors import PyMongoError

from genjin.errors import GenjinError

log = structlog.get_logger()

ResultT = TypeVar("ResultT")


class Tasks:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, ResultT]) -> asyncio.Task[ResultT]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def finish(self, grace: float = 0) -> None:
        """Give the tasks `grace` seconds, and cancel what is left."""
        if self._tasks and grace:
            await asyncio.wait(self._tasks, timeout=grace)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


def report(name: str, error: BaseException, **details: object) -> None:
    """An outage is one line; anything else is a bug, and gets its traceback."""
    if isinstance(error, PyMongoError | GenjinError):
        log.warning(name, error=type(error).__name__, cause=str(error)[:200], **details)
    else:
        log.error(name, exc_info=error, **details)


async def forever(name: str, step: Callable[[], Awaitable[object]], *, pause: float = 0) -> NoReturn:
    while True:
        try:
            await step()
        except Exception as error:
            report(f"{name}.failed", error)
            await asyncio.sleep(0.5)
        await asyncio.sleep(pause)
