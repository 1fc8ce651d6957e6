"""Watches the activities of instances, to free their places in a lane, notice those that are stuck, and time jobs."""

from typing import Any

from prometheus_client import Histogram
from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from adapters.background import report
from adapters.clock import now_ms
from adapters.mongo import transitions
from adapters.mongo.connection import OUTAGE
from adapters.mongo.instances import Instances
from adapters.mongo.record import Problem, Record
from adapters.services import Services
from engine.runtime.lanes import Lanes
from genjin.durations import SECOND
from genjin.machine.payloads import EffectRequest, InboxQuery, Progress

_STUCK_FROM_ATTEMPT = 3

_JOB_LATENCY = Histogram(
    "genjin_job_latency_seconds",
    "The time from when a job was stored, or from its runAt, until it completed or failed on this worker",
    ["type", "status"],
    buckets=(0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600),
)


class Observer(Interceptor):
    def __init__(self, services: Services) -> None:
        self._services = services

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Observed(next, self._services)


class _Observed(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, services: Services) -> None:
        super().__init__(next)
        self._lanes, self._instances = services.get(Lanes), services.get(Instances)

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        given = input.args[0]
        if not isinstance(given, EffectRequest | InboxQuery | Progress):
            return await super().execute_activity(input)
        ref = given.query.ref if isinstance(given, EffectRequest) else given.ref
        if isinstance(given, Progress) and (given.resting or given.finished):
            self._lanes.leave(ref)
        is_a_jobs_last_save = isinstance(given, Progress) and given.job and given.finished
        job = await self._instances.as_started(ref) if is_a_jobs_last_save else None
        info = activity.info()
        try:
            with self._lanes.in_activity(ref, keeps_place=info.is_local):
                result = await super().execute_activity(input)
        except OUTAGE:
            raise
        except Exception as error:
            if info.attempt >= _STUCK_FROM_ATTEMPT:
                report("instance.stuck", error, instance=info.workflow_id)
                detail = f"{info.activity_type} raises {type(error).__name__} every time; see the worker's log"
                problem = Problem(kind="failing", since=now_ms(), detail=detail)
                await self._instances.apply(ref, transitions.get_stuck(problem))
            raise
        if info.attempt > _STUCK_FROM_ATTEMPT:
            await self._instances.apply(ref, transitions.come_unstuck())
        # With `saved`, the record has another ending than this one.
        if job and isinstance(given, Progress) and not result.saved:
            _observe_latency(job, given.status)
        return result


def _observe_latency(job: Record, status: str) -> None:
    """A job that was cancelled, redriven or recovered has waited for a person, which says nothing about speed."""
    if status in ("completed", "failed") and job.launch == 1:
        due = max(job.created_at, job.trigger.data.get("runAt", 0))
        _JOB_LATENCY.labels(job.flow, status).observe(max(0, now_ms() - due) / SECOND)
