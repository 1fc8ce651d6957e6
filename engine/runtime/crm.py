"""What a worker does for the CRM by itself, beside running its jobs."""

import asyncio
from functools import partial

from adapters.background import forever, until_it_works
from adapters.mongo.job_endings import JobEndings
from adapters.services import Services
from engine.runtime import sweeps
from engine.runtime.job_results import report_endings


async def run(services: Services) -> None:
    async with asyncio.TaskGroup() as loops:
        loops.create_task(until_it_works("sweeps.failed", partial(sweeps.schedule_sweeps, services)))
        await until_it_works("indexes.failed", services.get(JobEndings).make_indexes)
        await forever("job_results", partial(report_endings, services))
