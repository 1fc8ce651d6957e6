"""Makes the activities that can wait take turns while live events are coming."""

from typing import Any

from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from adapters.lanes import Lane, Lanes

_TURNS_FOR_A_SLOW_CALL = 7


class GivingWay(Interceptor):
    def __init__(self, lanes: Lanes, lane: Lane) -> None:
        self._lanes, self._lane = lanes, lane

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Paced(next, self._lanes, self._lane)


class _Paced(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, lanes: Lanes, lane: Lane) -> None:
        super().__init__(next)
        self._lanes, self._lane = lanes, lane

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        if self._lane != "live":
            await self._lanes.give_way()
        result = await super().execute_activity(input)
        if not activity.info().is_local:
            # The calls to a hanging host all time out together, on any lane, and each then costs workflow tasks.
            await self._lanes.give_way(_TURNS_FOR_A_SLOW_CALL)
        return result
