"""Whether an event meets an entry's goal, and how sure a rate is."""

import math
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from statistics import NormalDist

from genjin.durations import parse_duration
from genjin.errors import ExpressionError
from genjin.events import Event
from genjin.expressions import Scope, condition
from genjin.expressions.evaluate import value_of
from genjin.expressions.evaluation import Evaluation
from genjin.expressions.functions import is_number_as_text
from genjin.language.definition import Flow
from genjin.matching import Subscription

_STANDARD_DEVIATIONS = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True, slots=True)
class Conversion:
    at: int
    value: float | None
    """None if the goal has no `value`, or if that gave no number."""


class EntryGoal:
    """One entry's goal. An event reaches it as it would reach a rule of the flow."""

    def __init__(self, workspace: str, flow: Flow, trigger: Event, zone: str) -> None:
        assert flow.goal and flow.trigger
        self._goal, self._trigger, self._zone = flow.goal, trigger, zone
        listened = [(kind, tuple(flow.goal.match or ())) for kind in flow.goal.on]
        self.subscription = Subscription.to(workspace, trigger, flow.trigger.instance_key, listened)
        self.until = trigger.time + parse_duration(flow.goal.within)

    def met_by(self, event: Event) -> Conversion | None:
        if event.time > self.until or not self.subscription.reaches(event):
            return None
        started_at, data = self._trigger.time, self._trigger.data
        scope = Scope(ctx={}, trigger=data, event=event.data, started_at=started_at, now=event.time, zone=self._zone)
        with suppress(ExpressionError):
            if self._goal.when is None or condition(self._goal.when, scope)[0]:
                return Conversion(event.time, _number(self._goal.value, scope) if self._goal.value else None)
        return None


def _number(source: str, scope: Scope) -> float | None:
    """Shops often send an amount as text, such as "199.00"."""
    with suppress(ExpressionError, OverflowError):
        value = value_of(source, Evaluation(scope))
        if is_number_as_text(value):
            value = float(unicodedata.normalize("NFKC", value).replace(",", ""))
        if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
            return float(value)
    return None


def interval(conversions: int, entries: int) -> tuple[float, float]:
    """Wilson's 95% interval for the rate. Unlike the usual one, it is sound for few entries and for rates near 0."""
    rate, square = conversions / entries, _STANDARD_DEVIATIONS**2
    centre = rate + square / (2 * entries)
    spread = _STANDARD_DEVIATIONS * math.sqrt(rate * (1 - rate) / entries + square / (4 * entries**2))
    scale = 1 + square / entries
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)
