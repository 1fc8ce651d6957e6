"""When a message to a customer must wait: the send window and the message cap."""

import functools
import re
import unicodedata
from collections.abc import Container, Sequence
from datetime import date, datetime, time, timedelta
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field

from genjin.durations import Duration, parse_duration
from genjin.errors import InvalidInput
from genjin.model import Model
from genjin.times import ZoneName, from_ms, to_ms

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]

_WEEKDAYS = get_args(Weekday)
_FULL_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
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


class SendWindow(Model):
    hours: Annotated[str, AfterValidator(_readable_hours)] = "00:00-24:00"
    """Such as "09:00-20:00". The end is exclusive, and may be on the next day."""
    days: Annotated[
        Annotated[list[Weekday], Field(min_length=1)] | Literal["workdays"] | None, BeforeValidator(_plain_days)
    ] = None
    """A list such as [mon, tue], or workdays: China's calendar, with its make-up working days."""
    timezone: ZoneName | None = None

    def opens_at(self, now: int, default_zone: str) -> int:
        """The first moment, from `now` on, at which the window is open."""
        zone = ZoneInfo(self.timezone or default_zone)
        opens, closes = _span(self.hours)
        day = from_ms(now, zone).date() - timedelta(days=1)
        while True:
            midnight = datetime.combine(day, time(), zone)
            start = max(now, to_ms(midnight + opens))
            if start < to_ms(midnight + closes) and self._includes(day):
                return start
            day += timedelta(days=1)

    def _includes(self, day: date) -> bool:
        if self.days == "workdays":
            return day not in _days_off(day.year)
        return self.days is None or _WEEKDAYS[day.weekday()] in self.days


class MessageCap(Model):
    count: int = Field(ge=1, le=1000)
    per: Duration

    def frees_at(self, sent: Sequence[int], now: int) -> int:
        """The first moment, from `now` on, at which one more message fits beside those sent at `sent`."""
        if len(sent) < self.count:
            return now
        return max(now, sorted(sent)[-self.count] + parse_duration(self.per))
