"""A flow's funnel."""

from typing import Annotated, Any

from fastapi import Query

from bridge.api.access import AppServices, Reader, api_router
from bridge.api.shapes import Answer, Period, Version
from engine.reports.stats import flow_stats

router = api_router("flows")


class Counted(Period):
    version: Version | None = None
    workspace: str | None = None
    """If given, it must be the token's."""


class Cohort(Answer):
    instances: int
    statuses: dict[str, int]
    voided_by: dict[str, int]


class StepCounts(Answer):
    step: str
    kind: str | None
    """Null for a step of a called flow."""
    reached: int
    now: int
    ended: dict[str, int]


class ArmCounts(Cohort):
    next: str
    share: str | None


class SplitCounts(Answer):
    step: str
    arms: list[ArmCounts]


class Funnel(Cohort):
    version: int
    before_first_step: dict[str, int]
    steps: list[StepCounts]
    splits: list[SplitCounts]


class Stats(Answer):
    flow: str
    title: str | None
    live_version: int
    since: str | None
    until: str | None
    as_of: str
    started: int
    refused: dict[str, int]
    """Triggers that started nothing, by reason, whatever the version."""
    versions: list[Funnel]


@router.get("/flows/{flow}/stats", response_model=Stats)
async def show_stats(caller: Reader, services: AppServices, flow: str, given: Annotated[Counted, Query()]) -> Any:
    """`since` and `until` choose instances by when they started, and refusals by when they happened."""
    since, until = given.bounds(services, caller)
    return await flow_stats(services, caller.workspace, flow, version=given.version, since=since, until=until)
