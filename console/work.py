"""Work that takes longer than a person should wait for a page. It goes on when their tab is closed."""

from collections.abc import Awaitable, Callable
from functools import partial

from pymongo.errors import PyMongoError

from adapters.background import Tasks, forever, report, until_it_works
from adapters.mongo.console_work import ConsoleWork, Work
from adapters.services import Service, Services
from console.access import Visit
from engine.failures import describe_failure
from genjin.durations import SECOND
from genjin.errors import GenjinError
from genjin.jsondata import JsonObject

Progress = Callable[[int, int], None]
"""Takes how much is done, and how much there is."""
Run = Callable[[Progress], Awaitable[JsonObject]]

_STOP_GRACE = 10 * SECOND


class LongWork(Service):
    def __init__(self, services: Services) -> None:
        self._store, self._tasks = services.get(ConsoleWork), Tasks()

    async def start(
        self, visit: Visit, *, kind: str, run: Run, about: dict[str, str] | None = None, file: bytes | None = None
    ) -> str:
        """Returns the work's id. `about` is for its page, and `file` is kept for work that follows it."""
        work_id = await self._store.add(visit.workspace, kind, by=visit.actor, about=about or {}, file=file)
        self._tasks.spawn(self._do(work_id, run))
        return work_id

    async def get(self, workspace: str, work_id: str) -> Work:
        return await self._store.get(workspace, work_id)

    async def close(self) -> None:
        await self._tasks.finish(_STOP_GRACE)

    async def _do(self, work_id: str, run: Run) -> None:
        reached, reporter = (0, 0), Tasks()

        def progress(done: int, total: int) -> None:
            nonlocal reached
            reached = (done, total)

        reporter.spawn(forever("work.report", lambda: self._store.report(work_id, *reached), pause=SECOND))
        try:
            record = partial(self._store.finish, work_id, await run(progress))
        except Exception as error:
            if not isinstance(error, GenjinError):
                report("work.failed", error)
            record = partial(self._store.fail, work_id, describe_failure(error))
        finally:
            await reporter.finish()
        await until_it_works("work.unrecorded", record, on=PyMongoError)
