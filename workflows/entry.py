"""The two workflow types. Both are the same driver: a CRM job only has a name of its own in the UI."""

from typing import Any

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from genjin.jsondata import JsonObject
from genjin.machine import payloads
from genjin.machine.payloads import Launch
from workflows import display
from workflows.driver import Driver


class _Instance:
    """Handlers only take note. The driver's one loop decides."""

    def __init__(self, launch: Launch) -> None:
        self.driver = Driver(launch)

    async def _drive(self) -> JsonObject:
        try:
            return await self.driver.run()
        except ApplicationError as error:
            raise display.failure(error) from None

    @workflow.signal(name=payloads.WAKE_SIGNAL, description="Sent by genjin: read the inbox. The input says why.")
    def wake(self, why: Any = None) -> None:
        self.driver.rung = True

    @workflow.signal(description='Apply an event to this instance alone: {"type": "deal.won", "data": {}}')
    def event(self, event: Any = None) -> None:
        self.driver.signalled.append(event)

    @workflow.signal(description='End it as cancelled, and withdraw what it can. Optional: {"reason": "..."}')
    def cancel(self, why: Any = None) -> None:
        reason = why.get("reason") if isinstance(why, dict) else why
        self.driver.cancel_reason = str(reason or "cancelled by a signal in Temporal")[:500]

    @workflow.query(description="Its status, step, context and what it waits for.")
    def state(self) -> JsonObject:
        return self.driver.view()


@workflow.defn(name=payloads.FLOW_WORKFLOW, sandboxed=False)
class CustomerFlow(_Instance):
    @workflow.init
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)

    @workflow.run
    async def run(self, launch: Launch) -> JsonObject:
        return await self._drive()


@workflow.defn(name=payloads.JOB_WORKFLOW, sandboxed=False)
class CrmJob(_Instance):
    @workflow.init
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)

    @workflow.run
    async def run(self, launch: Launch) -> JsonObject:
        return await self._drive()


WORKFLOWS: list[type] = [CustomerFlow, CrmJob]
