"""How many entries of a flow met its goal, for each version and each arm of a `split`."""

import math
from collections.abc import Sequence

from adapters.clock import now_ms
from adapters.mongo.catalog import Catalog
from adapters.mongo.goals import GoalCount, Goals
from adapters.services import Services
from engine.results import Result
from genjin.customers.goals import interval
from genjin.durations import parse_duration
from genjin.language.definition import Flow
from genjin.steps.split import Split

# More digits would show the binary noise of a sum such as 0.1 + 0.2.
_DIGITS = 6


class GoalFigures(Result):
    entries: int
    conversions: int
    too_young: int
    """The entries that have not converted and still may. While there are any, the rate can only rise."""
    rate: float | None
    """Conversions as a share of entries, from 0 to 1. It is null if there are no entries."""
    interval: tuple[float, float] | None
    """Wilson's 95% interval for the rate."""
    value: float | None
    """The sum of the conversions' values. It is null if the goal has no `value`."""
    without_value: int
    """The conversions for which `value` gave no number."""


class ArmGoal(GoalFigures):
    step: str
    """The `split`."""
    next: str
    """The step to which the arm leads."""


class VersionGoal(GoalFigures):
    version: int
    on: list[str]
    within: str
    arms: list[ArmGoal]


async def goal_figures(
    services: Services,
    workspace: str,
    name: str,
    *,
    version: int | None = None,
    since: int | None = None,
    until: int | None = None,
) -> list[VersionGoal]:
    """For each version that has a goal, the latest first. The period chooses entries by when they started."""
    catalog = services.get(Catalog)
    numbers = [version] if version else [stored["version"] for stored in await catalog.versions(workspace, name)]
    flows = {number: await catalog.flow(workspace, name, number) for number in reversed(numbers)}
    windows = {number: parse_duration(flow.goal.within) for number, flow in flows.items() if flow.goal}
    if not windows:
        return []
    counts = await services.get(Goals).counts(workspace, name, windows, since=since, until=until, now=now_ms())
    return [_of_version(flows[number], [each for each in counts if each.version == number]) for number in windows]


def _of_version(flow: Flow, counts: Sequence[GoalCount]) -> VersionGoal:
    assert flow.goal and flow.version
    has_value = flow.goal.value is not None
    written = [(step.id, arm.next) for step in flow.by_id.values() if isinstance(step, Split) for arm in step.split]
    # Those of called flows are known only from the entries that took them.
    taken = sorted({arm for each in counts for arm in each.splits})
    arms = [
        ArmGoal(step=arm[0], next=arm[1], **dict(_figures([c for c in counts if arm in c.splits], has_value)))
        for arm in dict.fromkeys([*written, *taken])
    ]
    figures = dict(_figures(counts, has_value))
    return VersionGoal(version=flow.version, on=flow.goal.on, within=flow.goal.within, arms=arms, **figures)


def _figures(counts: Sequence[GoalCount], has_value: bool) -> GoalFigures:
    entries, conversions = sum(each.entries for each in counts), sum(each.conversions for each in counts)
    low, high = interval(conversions, entries) if entries else (0, 0)
    return GoalFigures(
        entries=entries,
        conversions=conversions,
        too_young=sum(each.too_young for each in counts),
        rate=round(conversions / entries, _DIGITS) if entries else None,
        interval=(round(low, _DIGITS), round(high, _DIGITS)) if entries else None,
        value=round(math.fsum(each.value for each in counts), _DIGITS) if has_value else None,
        without_value=conversions - sum(each.with_value for each in counts) if has_value else 0,
    )
