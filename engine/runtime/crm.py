"""What a worker does for the CRM by itself, beside running its jobs."""

from functools import partial

from adapters.background import until_it_works
from adapters.services import Services
from engine.runtime import sweeps


async def run(services: Services) -> None:
    await until_it_works("sweeps.failed", partial(sweeps.schedule_sweeps, services))
