"""A flow's funnel: for each version and step, how many reached it, are there now, and ended there."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pydantic import Field

from adapters.clock import now_ms
from adapters.mongo.catalog import Catalog
from adapters.mongo.filters import Filter, InstanceFilter, StatsFilter
from adapters.mongo.instance_search import InstanceSearch, Path
from adapters.mongo.verdicts import Verdicts
from adapters.services import Services
from engine.reports.instances import flow_with_instances
from engine.results import Result, Time, optional_time
from genjin.durations import SECOND
from genjin.errors import InvalidInput
from genjin.language.definition import Flow
from genjin.language.rules import parse_share
from genjin.machine.state import STATUSES
from genjin.steps.base import Step
from genjin.steps.call import Call
from genjin.steps.split import Split
from genjin.times import format_time


class Cohort(Result):
    """Some instances, and what has become of them."""

    instances: int
    statuses: dict[str, int]
    voided_by: dict[str, int]


class StepCounts(Result):
    step: str
    kind: str | None = Field(description="Null for a step of a called flow.")
    reached: int
    now: int
    ended: dict[str, int]


class ArmCounts(Cohort):
    next: str
    share: str | None


class SplitCounts(Result):
    step: str
    arms: list[ArmCounts]


class Funnel(Cohort):
    version: int
    before_first_step: dict[str, int]
    steps: list[StepCounts]
    splits: list[SplitCounts]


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


async def flow_stats(services: Services, workspace: str, name: str, wanted: StatsFilter) -> Stats:
    """The period chooses instances by when they started, and refusals by when they happened."""
    catalog = services.get(Catalog)
    live = flow_with_instances(await catalog.of(workspace), workspace, name)
    period = period_of(services, workspace, wanted)
    paths = await services.get(InstanceSearch).paths(workspace, InstanceFilter(flow=name, **wanted.given()))
    versions = sorted({wanted.version or live.version or 0, *(path.version for path in paths)}, reverse=True)
    tallies = {version: _FunnelTally(await catalog.flow(workspace, name, version)) for version in versions}
    for path in paths:
        tallies[path.version].add(path)
    refused = await services.get(Verdicts).count_by_reason(workspace, name, wanted.since, wanted.until)
    return Stats(
        **dict(period),
        flow=name,
        title=live.title,
        live_version=live.version,
        started=sum(path.count for path in paths),
        refused=dict(refused.most_common()),
        versions=[tally.result() for tally in tallies.values()],
    )


def period_of(services: Services, workspace: str, wanted: Filter) -> Period:
    if wanted.since is not None and wanted.until is not None and wanted.since >= wanted.until:
        raise InvalidInput("the period is empty: `until` must be later than `since`")
    zone = services.settings.workspace(workspace).zone
    since, until = optional_time(wanted.since, zone), optional_time(wanted.until, zone)
    return Period(since=since, until=until, as_of=format_time(now_ms() // SECOND * SECOND, zone))


def _in_order(statuses: Counter[str]) -> dict[str, int]:
    return {status: statuses[status] for status in STATUSES if statuses[status]}


@dataclass(slots=True)
class _CohortTally:
    statuses: Counter[str] = field(default_factory=Counter)
    voided_by: Counter[str] = field(default_factory=Counter)

    def add(self, path: Path) -> None:
        self.statuses[path.status] += path.count
        if path.voided_by:
            self.voided_by[path.voided_by] += path.count

    def result(self) -> Cohort:
        voided_by = dict(self.voided_by.most_common())
        return Cohort(instances=self.statuses.total(), statuses=_in_order(self.statuses), voided_by=voided_by)


class _FunnelTally:
    def __init__(self, flow: Flow) -> None:
        self.flow, self.all = flow, _CohortTally()
        self.before_steps: Counter[str] = Counter()
        self.reached: Counter[str] = Counter()
        self.statuses: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.arms: defaultdict[str, defaultdict[str, _CohortTally]] = defaultdict(lambda: defaultdict(_CohortTally))

    def add(self, path: Path) -> None:
        self.all.add(path)
        self.reached.update(dict.fromkeys(path.reached, path.count))
        for step, target in path.splits:
            self.arms[step][target].add(path)
        if not path.step:
            self.before_steps[path.status] += path.count
            return
        places = (path.waiting if path.status == "running" else None) or [path.step]
        for place in {*places, *(self._caller(place, path.reached) for place in places)}:
            self.statuses[place][path.status] += path.count

    def _caller(self, place: str, reached: list[str]) -> str:
        """Whoever is inside a called flow is also at the step that called it."""
        if place in self.flow.by_id:
            return place
        calls = [step for name in reversed(reached) if isinstance(step := self.flow.by_id.get(name), Call)]
        direct = [step for step in calls if place.startswith(f"{step.call}/")]
        return next((step.id for step in direct or calls), place)

    def result(self) -> Funnel:
        steps = {step.id: step for step in self._walk(self.flow.steps)}
        inner = sorted({*self.reached, *self.statuses} - steps.keys(), key=lambda place: (-self.reached[place], place))
        splits = [name for name, step in steps.items() if isinstance(step, Split)]
        return Funnel(
            **dict(self.all.result()),
            version=self.flow.version,
            before_first_step=_in_order(self.before_steps),
            steps=[self._step(place, steps[place].kind if place in steps else None) for place in (*steps, *inner)],
            splits=[SplitCounts(step=place, arms=self._arms(place)) for place in dict.fromkeys([*splits, *self.arms])],
        )

    def _walk(self, steps: Sequence[Step]) -> Iterator[Step]:
        """In the file's order."""
        for step in steps:
            yield step
            for branch in step.branches().values():
                yield from self._walk(branch)

    def _step(self, place: str, kind: str | None) -> StepCounts:
        ended = _in_order(self.statuses[place])
        now = ended.pop("running", 0)
        return StepCounts(step=place, kind=kind, reached=self.reached[place], now=now, ended=ended)

    def _arms(self, place: str) -> list[ArmCounts]:
        shares: defaultdict[str, float] = defaultdict(float)
        step = self.flow.by_id.get(place)
        for arm in step.split if isinstance(step, Split) else ():
            shares[arm.next] += parse_share(arm.share)
        return [
            ArmCounts(
                **dict(self.arms[place][target].result()),
                next=target,
                share=f"{shares[target]:g}%" if target in shares else None,
            )
            for target in shares or sorted(self.arms[place])
        ]
