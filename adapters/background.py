"""Tasks that outlive the call that began them, and work that outlives an outage."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, NoReturn

import stamina
import structlog
from pymongo.errors import PyMongoError

from adapters.clock import sleep
from genjin.durations import SECOND
from genjin.errors import GenjinError

log = structlog.get_logger()


_CANCEL_AGAIN = 3 * SECOND

# stamina would log each failed call's arguments and error, which may hold secrets. Callers report failures themselves.
stamina.instrumentation.set_on_retry_hooks([])


class Tasks:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn[ResultT](self, work: Coroutine[Any, Any, ResultT]) -> asyncio.Task[ResultT]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def finish(self, grace: int = 0) -> None:
        """Give the tasks that long to end, and cancel what is left."""
        if self._tasks and grace:
            await asyncio.wait(self._tasks, timeout=grace / SECOND)
        ending = asyncio.gather(*(left := list(self._tasks)), return_exceptions=True)
        # A library can swallow a cancellation that arrives together with its own timeout.
        while not ending.done():
            for task in left:
                task.cancel()
            await asyncio.wait([ending], timeout=_CANCEL_AGAIN / SECOND)


def report(name: str, error: BaseException, **details: object) -> None:
    """An outage is one line; anything else is a bug, and gets its traceback."""
    if isinstance(error, PyMongoError | GenjinError):
        log.warning(name, error=type(error).__name__, cause=str(error)[:300], **details)
    else:
        log.error(name, exc_info=error, **details)


async def until_it_works[ResultT](
    name: str,
    step: Callable[[], Awaitable[ResultT]],
    *,
    on: type[Exception] | tuple[type[Exception], ...] = Exception,
) -> ResultT:
    """Try again for as long as it fails with one of those errors. Each failure is logged as `name`."""
    try:
        # Nearly every first try works, and setting up the retries would cost more than many a step does.
        return await step()
    except on as error:
        report(name, error)
    async for attempt in stamina.retry_context(on, attempts=None, timeout=None, wait_max=1.5, wait_jitter=0.5):
        with attempt:
            try:
                return await step()
            except on as error:
                report(name, error)
                raise
    raise AssertionError("the retries have no limit")


async def forever(name: str, step: Callable[[], Awaitable[object]], *, pause: int = 0) -> NoReturn:
    while True:
        await until_it_works(f"{name}.failed", step)
        await sleep(pause)


async def for_each[ItemT](items: Iterable[ItemT], work: Callable[[ItemT], Awaitable[object]], *, at_once: int) -> None:
    """A failure is raised once the rest of the work has ended, so that none of it outlives this call."""
    pending = iter(items)

    async def work_through() -> None:
        for item in pending:
            await work(item)

    for failure in await asyncio.gather(*(work_through() for _ in range(at_once)), return_exceptions=True):
        if failure:
            raise failure
