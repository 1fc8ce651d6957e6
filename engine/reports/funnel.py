"""One version's funnel: for each step, how many reached it, are there now and ended there, and its messages."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pydantic import Field

from adapters.mongo.instance_search import FailureGroup, Path
from engine.reports.messages import MessageOutcome
from engine.results import Result
from genjin.language.definition import Flow
from genjin.language.rules import parse_share
from genjin.machine.messages import MESSAGE_STATUSES
from genjin.machine.state import STATUSES, Status
from genjin.steps.base import Step
from genjin.steps.call import Call
from genjin.steps.split import Split


class Cohort(Result):
    """Some instances, and what has become of them."""

    instances: int
    statuses: dict[str, int]
    voided_by: dict[str, int]


class MessageCount(MessageOutcome):
    count: int


class FailureCount(Result):
    """Instances that failed or expired at one step, for one cause."""

    step: str | None
    status: Status
    code: str | None = Field(description="The error's code. Null if there was no error, as when a wait timed out.")
    reason: str | None = Field(description="The reason of one of them.")
    count: int


class StepCounts(Result):
    step: str
    kind: str | None = Field(description="Null for a step of a called flow.")
    reached: int
    now: int
    ended: dict[str, int]
    messages: dict[str, int] = Field(description="The step's messages to customers, by status.")
    message_reasons: list[MessageCount]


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
    failures: list[FailureCount] = Field(description="The most common first.")


def in_order(counts: Counter[str], statuses: Sequence[str] = STATUSES) -> dict[str, int]:
    return {status: counts[status] for status in statuses if counts[status]}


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
        return Cohort(instances=self.statuses.total(), statuses=in_order(self.statuses), voided_by=voided_by)


class FunnelTally:
    """Adds up the groups that MongoDB counted."""

    def __init__(self, flow: Flow) -> None:
        self.flow, self.all = flow, _CohortTally()
        self.before_steps: Counter[str] = Counter()
        self.reached: Counter[str] = Counter()
        self.statuses: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.arms: defaultdict[str, defaultdict[str, _CohortTally]] = defaultdict(lambda: defaultdict(_CohortTally))
        self.messages: defaultdict[str, list[MessageCount]] = defaultdict(list)
        self.failures: list[FailureGroup] = []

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
        places = {*self.reached, *self.statuses, *self.messages}
        inner = sorted(places - steps.keys(), key=lambda place: (-self.reached[place], place))
        splits = [name for name, step in steps.items() if isinstance(step, Split)]
        failures = sorted(self.failures, key=lambda group: (-group.count, group.step or "", group.reason or ""))
        return Funnel(
            **dict(self.all.result()),
            version=self.flow.version,
            before_first_step=in_order(self.before_steps),
            steps=[self._step(place, steps[place].kind if place in steps else None) for place in (*steps, *inner)],
            splits=[SplitCounts(step=place, arms=self._arms(place)) for place in dict.fromkeys([*splits, *self.arms])],
            failures=[FailureCount.model_validate(dict(group)) for group in failures],
        )

    def _walk(self, steps: Sequence[Step]) -> Iterator[Step]:
        """In the file's order."""
        for step in steps:
            yield step
            for branch in step.branches().values():
                yield from self._walk(branch)

    def _step(self, place: str, kind: str | None) -> StepCounts:
        ended = in_order(self.statuses[place])
        now = ended.pop("running", 0)
        reasons = sorted(self.messages[place], key=lambda m: (MESSAGE_STATUSES.index(m.status), -m.count, m.reason))
        messages: Counter[str] = Counter()
        for each in reasons:
            messages[each.status] += each.count
        return StepCounts(
            step=place,
            kind=kind,
            reached=self.reached[place],
            now=now,
            ended=ended,
            messages=messages,
            message_reasons=reasons,
        )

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
