"""What a worker does for the CRM by itself, beside running its jobs."""

import asyncio
from functools import partial

from adapters.background import forever, until_it_works
from adapters.mongo.job_endings import JobEndings
from adapters.services import Services
from engine.runtime.job_results import report_endings
from engine.runtime.sweeps import SweepScheduler
from genjin.durations import SECOND


async def run(services: Services) -> None:
    async with asyncio.TaskGroup() as loops:
        loops.create_task(forever("sweeps", SweepScheduler(services).catch_up, pause=SECOND))
        await until_it_works("indexes.failed", services.get(JobEndings).make_indexes)
        await forever("job_results", partial(report_endings, services))
