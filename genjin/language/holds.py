"""When a message to a customer must wait: the send window and the message cap."""

import functools
import re
import unicodedata
from collections.abc import Container, Sequence
from datetime import date, datetime, time, timedelta
from typing import Annotated, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from genjin.durations import HOUR, Duration, parse_duration
from genjin.errors import InvalidInput
from genjin.model import Model, added_later
from genjin.times import ZoneName, from_ms, to_ms

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]

_WEEKDAYS = get_args(Weekday)
_FULL_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_TIME_OF_DAY = re.compile(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?")
_ONE_DAY = timedelta(days=1)
_INSTANT = timedelta(milliseconds=1)
_LONGEST_CATCHING_UP = 2 * HOUR
_AFTER_THE_LAST_TIME = timedelta(hours=3)
_HOURS = re.compile(r"([01]?\d|2[0-3]):([0-5]\d) ?[-–—~] ?(?:([01]?\d|2[0-3]):([0-5]\d)|(24):(00))")


@functools.lru_cache(maxsize=256)
def _span(hours: str) -> tuple[timedelta, timedelta]:
    found = _HOURS.fullmatch(unicodedata.normalize("NFKC", hours).strip())
    if not found:
        raise InvalidInput(f'{hours!r} is not a range of hours: write it as "09:00-20:00"')
    numbers = [int(part) for part in found.groups() if part is not None]
    opens, closes = (timedelta(hours=numbers[at], minutes=numbers[at + 1]) for at in (0, 2))
    if opens == closes:
        raise InvalidInput(f'{hours!r} never opens: write "00:00-24:00" for the whole day')
    return opens, closes if closes > opens else closes + timedelta(days=1)


@functools.lru_cache(maxsize=1024)
def _span_on(day: date, zone: ZoneInfo, span: tuple[timedelta, timedelta]) -> tuple[int, int]:
    midnight = datetime.combine(day, time(), zone)
    return to_ms(midnight + span[0]), to_ms(midnight + span[1])


def _readable_hours(hours: str) -> str:
    _span(hours)
    return hours


def _plain_days(days: object) -> object:
    if isinstance(days, list):
        return [_plain_days(day) for day in days]
    if isinstance(days, str):
        return days.lower()[:3] if days.lower() in _FULL_NAMES else days.lower()
    return days


@functools.lru_cache(maxsize=16)
def _days_off(year: int) -> Container[date]:
    import holidays  # Slow to import, and few commands need it.

    calendar = holidays.country_holidays("CN", years=[year, year + 1])
    days = (date(year, 1, 1) + timedelta(days=offset) for offset in range(366))
    return {day for day in days if not calendar.is_working_day(day)}


def parse_time_of_day(text: str) -> timedelta:
    found = _TIME_OF_DAY.fullmatch(unicodedata.normalize("NFKC", text).strip())
    if not found:
        raise InvalidInput(f'{text!r} is not a time of day: write it as "09:30"')
    hours, minutes, seconds = (int(part or 0) for part in found.groups())
    return timedelta(hours=hours, minutes=minutes, seconds=seconds)


def _readable_time(text: str) -> str:
    parse_time_of_day(text)
    return text


def _one_or_more(times: object) -> object:
    return [times] if isinstance(times, str) else times


TimeOfDay = Annotated[str, AfterValidator(_readable_time)]
TimesOfDay = Annotated[list[TimeOfDay], Field(min_length=1, max_length=48), BeforeValidator(_one_or_more)]
Days = Annotated[
    Annotated[list[Weekday], Field(min_length=1)] | Literal["workdays"] | None, BeforeValidator(_plain_days)
]


def is_among(day: date, days: Sequence[str] | None) -> bool:
    if days == "workdays":
        return day not in _days_off(day.year)
    return days is None or _WEEKDAYS[day.weekday()] in days


class SendWindow(Model):
    hours: Annotated[str, AfterValidator(_readable_hours)] = "00:00-24:00"
    """Such as "09:00-20:00". The end is exclusive, and may be on the next day."""
    at: TimesOfDay | None = added_later(None)
    """Times of day, in place of `hours`. A message is held until the next of them."""
    days: Days = None
    """A list such as [mon, tue], or workdays: China's calendar, with its make-up working days."""
    timezone: ZoneName | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.at and self.hours != "00:00-24:00":
            raise InvalidInput("a send window has `hours` or `at`, not both: leave out one of them")
        return self

    def opens_at(self, now: int, default_zone: str, *, due_at: int | None = None) -> int:
        """The first moment, from `now` on, at which a message may go that has been due since `due_at`.

        With `at`, genjin may take a while to work through all that were due by one of the times, and they still go.
        """
        if not self.at:
            return self._first_open(now, default_zone, [_span(self.hours)])
        instants = [(offset, offset + _INSTANT) for offset in sorted(map(parse_time_of_day, self.at))]
        since = max(min(due_at or now, now), now - _LONGEST_CATCHING_UP)
        return max(now, self._first_open(since, default_zone, instants))

    def is_daytime(self, now: int, default_zone: str) -> bool:
        """Whether an employee may be urged to send now. With `at`, that is until a while after the last time."""
        if not self.at:
            return self.opens_at(now, default_zone) == now
        offsets = sorted(map(parse_time_of_day, self.at))
        return self._first_open(now, default_zone, [(offsets[0], offsets[-1] + _AFTER_THE_LAST_TIME)]) == now

    def _first_open(self, since: int, default_zone: str, spans: Sequence[tuple[timedelta, timedelta]]) -> int:
        zone = ZoneInfo(self.timezone or default_zone)
        day = from_ms(since, zone).date() - _ONE_DAY
        while True:
            for span in spans:
                opens, closes = _span_on(day, zone, span)
                if (start := max(since, opens)) < closes and is_among(day, self.days):
                    return start
            day += _ONE_DAY


class MessageCap(Model):
    count: int = Field(ge=1, le=1000)
    per: Duration

    def frees_at(self, sent: Sequence[int], now: int) -> int:
        """The first moment, from `now` on, at which one more message fits beside those sent at `sent`."""
        if len(sent) < self.count:
            return now
        return max(now, sorted(sent)[-self.count] + parse_duration(self.per))
