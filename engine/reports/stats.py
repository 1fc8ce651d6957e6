"""A flow's funnel: for each version and step, how many reached it, are there now, and ended there."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from adapters.clock import now_ms
from adapters.mongo.catalog import Catalog
from adapters.mongo.filters import InstanceFilter
from adapters.mongo.instance_search import InstanceSearch, Path
from adapters.mongo.verdicts import Verdicts
from adapters.services import Services
from engine.reports.instances import flow_with_instances
from genjin.errors import InvalidInput
from genjin.jsondata import JsonObject
from genjin.language.definition import Flow
from genjin.language.rules import parse_share
from genjin.machine.state import STATUSES
from genjin.steps.base import Step
from genjin.steps.call import Call
from genjin.steps.split import Split
from genjin.times import format_time


async def flow_stats(
    services: Services,
    workspace: str,
    name: str,
    *,
    version: int | None = None,
    since: int | None = None,
    until: int | None = None,
) -> JsonObject:
    """Of the instances that started, and the triggers that were refused, from `since` up to `until`."""
    catalog, zone = services.get(Catalog), services.settings.workspace(workspace).zone
    live = flow_with_instances(await catalog.of(workspace), workspace, name)
    if since is not None and until is not None and since >= until:
        raise InvalidInput("the period is empty: `until` must be later than `since`")
    first = version or live.version or 0
    funnels = {first: _Funnel(await catalog.flow(workspace, name, first))}
    wanted = InstanceFilter(flow=name, version=version, since=since, until=until)
    for path in await services.get(InstanceSearch).paths(workspace, wanted):
        if path.version not in funnels:
            funnels[path.version] = _Funnel(await catalog.flow(workspace, name, path.version))
        funnels[path.version].add(path)
    refused = await services.get(Verdicts).count_by_reason(workspace, name, since, until)
    times = {"since": since, "until": until, "asOf": now_ms() // 1000 * 1000}
    return {
        "flow": name,
        "title": live.title,
        "liveVersion": live.version,
        **{label: None if time is None else format_time(time, zone) for label, time in times.items()},
        "started": sum(funnel.all.statuses.total() for funnel in funnels.values()),
        "refused": dict(refused.most_common()),
        "versions": [funnels[number].to_json() for number in sorted(funnels, reverse=True)],
    }


def _in_order(statuses: Counter[str]) -> dict[str, int]:
    return {status: statuses[status] for status in STATUSES if statuses[status]}


@dataclass(slots=True)
class _Cohort:
    statuses: Counter[str] = field(default_factory=Counter)
    voided_by: Counter[str] = field(default_factory=Counter)

    def add(self, path: Path) -> None:
        self.statuses[path.status] += path.count
        if path.voided_by:
            self.voided_by[path.voided_by] += path.count

    def to_json(self) -> JsonObject:
        return {
            "instances": self.statuses.total(),
            "statuses": _in_order(self.statuses),
            "voidedBy": dict(self.voided_by.most_common()),
        }


class _Funnel:
    def __init__(self, flow: Flow) -> None:
        self.flow, self.all = flow, _Cohort()
        self.before_steps: Counter[str] = Counter()
        self.reached: Counter[str] = Counter()
        self.statuses: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.arms: defaultdict[str, defaultdict[str, _Cohort]] = defaultdict(lambda: defaultdict(_Cohort))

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

    def to_json(self) -> JsonObject:
        steps = {step.id: step for step in self._walk(self.flow.steps)}
        inner = sorted({*self.reached, *self.statuses} - steps.keys(), key=lambda place: (-self.reached[place], place))
        splits = [name for name, step in steps.items() if isinstance(step, Split)]
        return {
            "version": self.flow.version,
            **self.all.to_json(),
            "beforeFirstStep": _in_order(self.before_steps),
            "steps": [self._step(place, steps[place].kind if place in steps else None) for place in (*steps, *inner)],
            "splits": [{"step": place, "arms": self._arms(place)} for place in dict.fromkeys([*splits, *self.arms])],
        }

    def _walk(self, steps: Sequence[Step]) -> Iterator[Step]:
        """In the file's order."""
        for step in steps:
            yield step
            for branch in step.branches().values():
                yield from self._walk(branch)

    def _step(self, place: str, kind: str | None) -> JsonObject:
        ended = _in_order(self.statuses[place])
        return {
            "step": place,
            "kind": kind,
            "reached": self.reached[place],
            "now": ended.pop("running", 0),
            "ended": ended,
        }

    def _arms(self, place: str) -> list[JsonObject]:
        shares: defaultdict[str, float] = defaultdict(float)
        step = self.flow.by_id.get(place)
        for arm in step.split if isinstance(step, Split) else ():
            shares[arm.next] += parse_share(arm.share)
        return [
            {"next": target, "share": f"{shares[target]:g}%" if target in shares else None}
            | self.arms[place][target].to_json()
            for target in shares or sorted(self.arms[place])
        ]
