"""Takes the next step of each mass-send task that is due. The steps are in `activities/tasks/`."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from pymongo.errors import PyMongoError

from activities.tasks import gathering, making, replacing, searching, watching
from activities.tasks.members import Members
from adapters import background
from adapters.lanes import LANES, Lane
from adapters.mongo.notices import WorkNotices
from adapters.mongo.tasks import Leased, LeaseLost, State, Tasks
from adapters.services import Service, Services
from genjin.durations import SECOND

# Routine reads are in the bulk lane, so they never keep a withdrawal waiting.
_AT_ONCE = 32


async def _give_back(services: Services, leased: Leased) -> None:
    await making.give_back(services, leased, Members(services, leased.task.id))


async def _accept(services: Services, leased: Leased) -> None:
    members = Members(services, leased.task.id)
    await making.accept(services, leased, members, await members.present())


async def _after_its_end(services: Services, leased: Leased) -> None:
    """It was stirred while it finished, or `recover` has given it a member."""
    await (watching.step if leased.task.msgid else _give_back)(services, leased)


_STEPS: dict[State, Callable[[Services, Leased], Awaitable[None]]] = {
    "gathering": gathering.step,
    "planned": _give_back,
    "called": searching.step,
    "made": _accept,
    "open": watching.step,
    "cancelling": watching.step,
    "cancelled": replacing.regather,
    "done": _after_its_end,
}


class TaskRunner(Service):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._running = background.Tasks()
        self._steps: dict[Lane, set[asyncio.Task[None]]] = {lane: set() for lane in LANES}

    async def run_due(self, lane: Lane) -> None:
        """One round of the loop."""
        steps = self._steps[lane]
        while len(steps) > _AT_ONCE * 3 // 4:
            await asyncio.wait(steps, return_when=asyncio.FIRST_COMPLETED)
        due = await self._services.get(Tasks).take(lane, _AT_ONCE - len(steps))
        for leased in due:
            steps.add(step := self._running.spawn(self._step(leased)))
            step.add_done_callback(steps.discard)
        if not due:
            await self._services.get(WorkNotices).wait(f"tasks.{lane}")

    async def finish(self) -> None:
        """A step that is cut short between a call and its record may leave a whole batch in doubt."""
        await self._running.finish(15 * SECOND)

    async def _step(self, leased: Leased) -> None:
        async with leased.renewed():
            try:
                await _STEPS[leased.task.state](self._services, leased)
            except LeaseLost:
                pass
            except Exception as error:
                background.report("task.failed", error, flow=leased.task.origin.flow, state=leased.task.state)
                with suppress(LeaseLost, PyMongoError):
                    await leased.try_again()
