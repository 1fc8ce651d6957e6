"""Makes a lane's activities wait their turn while live events are coming."""

from typing import Any

from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from adapters.lanes import Lane, Lanes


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
        await self._lanes.give_way(self._lane)
        return await super().execute_activity(input)
