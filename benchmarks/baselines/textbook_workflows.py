"""A workflow per event, and an ordinary activity per call."""

from datetime import timedelta
from typing import Any

from temporalio import workflow

_TIMEOUT = timedelta(seconds=60)


@workflow.defn
class Job:
    @workflow.run
    async def run(self, job: dict[str, Any]) -> None:
        result = await workflow.execute_activity("request", job["url"], start_to_close_timeout=_TIMEOUT)
        await workflow.execute_activity("report", args=[job["resultHandler"], result], start_to_close_timeout=_TIMEOUT)


@workflow.defn
class Flow:
    @workflow.run
    async def run(self, urls: list[str]) -> None:
        for url in urls:
            await workflow.execute_activity("request", url, start_to_close_timeout=_TIMEOUT)


@workflow.defn
class Welcome:
    @workflow.run
    async def run(self, code: str) -> None:
        await workflow.execute_activity("welcome", code, start_to_close_timeout=_TIMEOUT)
