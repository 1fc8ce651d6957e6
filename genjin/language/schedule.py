"""When a scheduled flow runs: once, or at one time of day."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, model_validator

from genjin.errors import InvalidInput
from genjin.language.holds import Days, TimeOfDay, is_among, parse_time_of_day
from genjin.model import Model
from genjin.times import from_ms, parse_time, to_ms

SCHEDULED = "genjin.scheduled"
"""The type of the event with which a run starts one customer."""

_HAS_A_TIME_OF_DAY = re.compile(r"\d[:：时点]")
_LAST_YEAR = 2100


def _a_moment(text: str) -> str:
    if from_ms(parse_time(text, UTC)).year > _LAST_YEAR:
        raise InvalidInput(f"{text!r} is after the year {_LAST_YEAR}")
    if not _HAS_A_TIME_OF_DAY.search(text):
        raise InvalidInput(f'{text!r} has no time of day: write it as "2027-03-08 10:00"')
    return text


class Schedule(Model):
    at: TimeOfDay | None = None
    """A time of day in the workspace's zone, such as "10:00"."""
    days: Days = None
    """A list such as [mon, tue], or workdays. The default is every day."""
    once: Annotated[str, AfterValidator(_a_moment)] | None = None
    """One date and time, such as "2027-03-08 10:00", in place of `at`."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.once and (self.at or self.days):
            raise InvalidInput("a schedule that runs once has no `at` or `days`: leave out them, or `once`")
        if not (self.once or self.at):
            raise InvalidInput('the schedule does not say when it runs: add at: "10:00", or once: "2027-03-08 10:00"')
        return self

    def runs(self, zone: ZoneInfo, *, after: int) -> Iterator[int]:
        """The time of each run, in order. There is no end to them, unless the schedule runs once."""
        if self.once:
            moment = parse_time(self.once, zone) // 1000 * 1000
            yield from [moment] if moment > after else []
            return
        assert self.at
        day = from_ms(after, zone).date()
        while True:
            moment = to_ms(datetime.combine(day, time(), zone) + parse_time_of_day(self.at))
            if moment > after and is_among(day, self.days):
                yield moment
            day += timedelta(days=1)

    def describe(self) -> str:
        days = ", ".join(self.days) if isinstance(self.days, list) else self.days
        return f"once, at {self.once}" if self.once else f"at {self.at} {f'on {days}' if days else 'every day'}"

    def next_run(self, zone: ZoneInfo, *, after: int) -> int | None:
        return next(self.runs(zone, after=after), None)
