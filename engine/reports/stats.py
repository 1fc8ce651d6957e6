"""How a flow is doing: a funnel for each version, and the triggers that started nothing."""

import asyncio
from dataclasses import replace

from pydantic import Field

from adapters.clock import now_ms
from adapters.mongo.catalog import Catalog
from adapters.mongo.filters import Filter, InstanceFilter, MessageFilter, StatsFilter
from adapters.mongo.instance_search import InstanceSearch
from adapters.mongo.message_search import MessageSearch, StepGroup
from adapters.mongo.verdicts import Verdicts
from adapters.services import Services
from engine.reports.funnel import Funnel, FunnelTally, MessageCount
from engine.reports.goals import VersionGoal, goal_figures
from engine.reports.instances import flow_with_instances
from engine.results import Result, Time, optional_time
from genjin.durations import SECOND
from genjin.errors import InvalidInput
from genjin.machine.messages import REASONS
from genjin.times import format_time


class Period(Result):
    since: Time | None
    until: Time | None
    as_of: Time


class Stats(Period):
    flow: str
    title: str | None
    live_version: int
    started: int
    refused: dict[str, int] = Field(description="Triggers that started nothing, by reason, whatever the version.")
    versions: list[Funnel]
    goals: list[VersionGoal] = Field(description="For each version that has a goal, the latest first.")


async def flow_stats(services: Services, workspace: str, name: str, wanted: StatsFilter) -> Stats:
    """The period chooses instances by their start, messages by when they fell due, and refusals by their time."""
    catalog, search = services.get(Catalog), services.get(InstanceSearch)
    live = flow_with_instances(await catalog.of(workspace), workspace, name)
    period, instances = period_of(services, workspace, wanted), InstanceFilter(flow=name, **wanted.given())
    paths, failures, messages = await asyncio.gather(
        search.paths(workspace, instances),
        search.failures(workspace, instances),
        _messages(services, workspace, MessageFilter(flow=name, **wanted.given())),
    )
    versions = {wanted.version or live.version or 0, *(path.version for path in paths)}
    versions |= {group.version for group in failures} | {group.version for group, _ in messages}
    tallies = {n: FunnelTally(await catalog.flow(workspace, name, n)) for n in sorted(versions, reverse=True)}
    for path in paths:
        tallies[path.version].add(path)
    for failure in failures:
        tallies[failure.version].failures.append(failure)
    for group, counted in messages:
        tallies[group.version].messages[group.step].append(counted)
    refused = await services.get(Verdicts).count_by_reason(workspace, name, wanted.since, wanted.until)
    return Stats(
        **dict(period),
        flow=name,
        title=live.title,
        live_version=live.version,
        started=sum(path.count for path in paths),
        refused=dict(refused.most_common()),
        versions=[tally.result() for tally in tallies.values()],
        goals=await goal_figures(
            services, workspace, name, version=wanted.version, since=wanted.since, until=wanted.until
        ),
    )


async def _messages(services: Services, workspace: str, wanted: MessageFilter) -> list[tuple[StepGroup, MessageCount]]:
    """A reason that is an error's code is explained by the latest message that has it."""
    search, counted = services.get(MessageSearch), []
    for group in await search.by_step(workspace, wanted):
        alike = replace(wanted, version=group.version, step=group.step, status=group.status, reason=group.reason)
        detail = None if group.reason in REASONS else await search.latest_detail(workspace, alike)
        counted.append(
            (group, MessageCount(status=group.status, reason=group.reason, detail=detail, count=group.count))
        )
    return counted


def period_of(services: Services, workspace: str, wanted: Filter) -> Period:
    if wanted.since is not None and wanted.until is not None and wanted.since >= wanted.until:
        raise InvalidInput("the period is empty: `until` must be later than `since`")
    zone = services.settings.workspace(workspace).zone
    since, until = optional_time(wanted.since, zone), optional_time(wanted.until, zone)
    return Period(since=since, until=until, as_of=format_time(now_ms() // SECOND * SECOND, zone))
