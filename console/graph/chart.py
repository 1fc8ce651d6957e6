"""Messages over time, as stacked columns."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from adapters.mongo.message_search import TimeGroup
from genjin.times import from_ms, to_ms

STACKED = ("delivered", "waiting", "unsent", "undelivered", "unknown", "withdrawn", "skipped")
"""From the bottom up."""


@dataclass(frozen=True)
class Column:
    start: datetime
    counts: Counter[str]


@dataclass(frozen=True)
class Chart:
    unit: Literal["hour", "day"]
    columns: list[Column]

    @property
    def totals(self) -> Counter[str]:
        return sum((column.counts for column in self.columns), Counter())

    @property
    def top(self) -> int:
        """The scale's highest value: a round number whose half is whole."""
        most = max(column.counts.total() for column in self.columns)
        magnitude: int = 10 ** (len(str(most)) - 1)
        return next(step * magnitude for step in (2, 4, 6, 8, 10) if step * magnitude >= most)


def chart_of(groups: list[TimeGroup], unit: Literal["hour", "day"], *, since: int, until: int, zone: ZoneInfo) -> Chart:
    counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for group in groups:
        counts[to_ms(group.start)][group.status] = group.count
    columns, start = [], since
    while start < until:
        columns.append(Column(from_ms(start, zone), counts[start]))
        # Where clocks change, a day is not always 24 hours.
        start = to_ms(from_ms(start, zone if unit == "day" else ZoneInfo("UTC")) + timedelta(**{f"{unit}s": 1}))
    return Chart(unit, columns)
