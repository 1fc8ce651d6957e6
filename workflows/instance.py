"""The workflow of one instance. It carries out the driver's decisions with Temporal's activities and timers."""

import asyncio
import contextlib
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy

from genjin.jsondata import JsonObject
from genjin.machine import payloads
from genjin.machine.driver import ContinueAsNew, Driver, EndTask, Finish, ReadInbox, Save, Sleep
from genjin.machine.interpreter import Machine
from genjin.machine.payloads import EffectRequest, Launch, News, Reply
from workflows import display

# Temporal retries only crashes and outages of MongoDB. An action's own failure is a value.
_UNTIL_IT_WORKS = RetryPolicy(initial_interval=timedelta(milliseconds=250), maximum_interval=timedelta(seconds=5))
_LOCAL_TIMEOUT = timedelta(seconds=30)
# During an outage, waiting for a longer retry on a timer frees the worker's slot.
_LONGEST_LOCAL_RETRY = timedelta(seconds=2)
_LONGEST_EFFECT = timedelta(hours=6)
_HEARTBEAT_TIMEOUT = timedelta(seconds=8)


def _now() -> int:
    return workflow.time_ns() // 1_000_000


class _Instance:
    """Signal handlers only take note. One loop carries out every decision."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._cancelled_in_temporal = False
        self._has_saved = False
        self._ignored_signals: list[str] = []
        self._waits: set[asyncio.Task[None]] = set()
        self._driver = Driver(
            launch,
            payloads.definition_in(launch),
            _now(),
            patched=workflow.patched,
            show=self._show,
            ignored=self._ignored_signals.append,
        )

    @workflow.signal(name=payloads.WAKE_SIGNAL, description="Sent by genjin: read the inbox. The input says why.")
    def wake(self, why: Any = None) -> None:
        self._driver.wake()

    @workflow.signal(description='Apply an event to this instance alone: {"type": "deal.won", "data": {}}')
    def event(self, event: Any = None) -> None:
        self._driver.signal_event(event, str(workflow.uuid4()))

    @workflow.signal(description='End it as cancelled, and withdraw what it can. Optional: {"reason": "..."}')
    def cancel(self, why: Any = None) -> None:
        reason = why.get("reason") if isinstance(why, dict) else why
        self._driver.cancel(str(reason or "cancelled by a signal in Temporal")[:500])

    @workflow.signal(dynamic=True)
    def unknown_signal(self, name: str, arguments: Sequence[RawValue]) -> None:
        self._ignored_signals.append(f"the signal {name[:100]}: the signals are event, cancel and wake")
        display.update_details(self._driver.machine, self._ignored_signals)

    @workflow.query(description="Its status, step, context and what it waits for.")
    def state(self) -> JsonObject:
        return display.view(self._driver.machine)

    async def _run_to_its_end(self) -> JsonObject:
        # A cancel request must not interrupt an effect half-way, so it is only noted, like a signal.
        driving = asyncio.create_task(self._drive())
        while not driving.done():
            try:
                await asyncio.shield(driving)
            except asyncio.CancelledError:
                self._driver.cancel("cancelled in Temporal")
                self._cancelled_in_temporal = True
        driving.result()
        state = self._driver.machine.state
        if state.status == "failed":
            raise display.failure(f"{state.step}: {state.reason}")
        if state.status == "cancelled" and self._cancelled_in_temporal:
            raise asyncio.CancelledError
        return {"status": state.status, "reason": state.reason, "step": state.step}

    async def _drive(self) -> None:
        driver = self._driver
        while True:
            match driver.decide(_now(), history_is_long=workflow.info().is_continue_as_new_suggested()):
                case EffectRequest() as request:
                    await self._run_effect(request)
                case ReadInbox() as read:
                    news = await _locally(payloads.READ_INBOX, read.query, News, "read the inbox")
                    driver.inbox_read(read, news, _now())
                case Save() as save:
                    news = await _locally(payloads.SAVE, save.progress, News, display.save_label(driver.machine))
                    self._has_saved = not news.saved
                    driver.saved(save, news, _now())
                case Sleep(until):
                    await self._sleep(until)
                case EndTask():
                    await workflow.sleep(timedelta(milliseconds=1), summary="a pause between workflow tasks")
                case ContinueAsNew(launch):
                    workflow.continue_as_new(launch)
                case Finish():
                    return

    async def _run_effect(self, request: EffectRequest) -> None:
        label = display.effect_label(self._driver.machine, request)
        reply = await _locally(payloads.EFFECT_ACTIVITIES[request.kind], request, Reply, label)
        if reply.slow:
            wait = asyncio.create_task(self._wait_for_effect(self._driver.effect_is_slow(request), label))
            self._waits.add(wait)
            wait.add_done_callback(self._waits.discard)
        else:
            self._driver.effect_returned(request, reply, _now())

    async def _wait_for_effect(self, request: EffectRequest, label: str) -> None:
        reply = await workflow.execute_activity(
            payloads.EFFECT_ACTIVITIES[request.kind],
            request,
            result_type=Reply,
            start_to_close_timeout=_LONGEST_EFFECT,
            heartbeat_timeout=_HEARTBEAT_TIMEOUT,
            retry_policy=_UNTIL_IT_WORKS,
            summary=label,
        )
        self._driver.slow_effect_returned(request, reply)

    async def _sleep(self, until: int | None) -> None:
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(
                self._driver.should_stop_sleeping,
                timeout=None if until is None else timedelta(milliseconds=max(1, until - _now())),
                timeout_summary=display.timer_label(self._driver.machine),
            )

    def _show(self, machine: Machine) -> None:
        info = workflow.info()
        was_reset = info.run_id != info.original_execution_run_id
        display.update_search_attributes(
            machine,
            launch_format=self._launch.format,
            counted_elsewhere=was_reset and machine.finished and not self._has_saved,
        )
        display.update_details(machine, self._ignored_signals)


async def _locally[ResultT](activity: str, request: object, result: type[ResultT], label: str) -> ResultT:
    answer: ResultT = await workflow.execute_local_activity(
        activity,
        request,
        result_type=result,
        start_to_close_timeout=_LOCAL_TIMEOUT,
        retry_policy=_UNTIL_IT_WORKS,
        local_retry_threshold=_LONGEST_LOCAL_RETRY,
        summary=label,
    )
    return answer


@workflow.defn(name=payloads.FLOW_WORKFLOW, sandboxed=False)
class CustomerFlow(_Instance):
    @workflow.init
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)

    @workflow.run
    async def run(self, launch: Launch) -> JsonObject:
        return await self._run_to_its_end()


@workflow.defn(name=payloads.JOB_WORKFLOW, sandboxed=False)
class CrmJob(_Instance):
    """The same as a flow's workflow, with a name of its own in Temporal's UI."""

    @workflow.init
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)

    @workflow.run
    async def run(self, launch: Launch) -> JsonObject:
        return await self._run_to_its_end()


WORKFLOWS: list[type] = [CustomerFlow, CrmJob]
