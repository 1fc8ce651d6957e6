"""The functions that flows add to CEL. Each works in the workspace's time zone."""

import re
import unicodedata
from datetime import datetime, time, timedelta, tzinfo
from typing import Any

from genjin.durations import parse_duration
from genjin.errors import ExpressionError
from genjin.times import from_ms, parse_time

_CLOCK = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?")


def read_time(zone: tzinfo, value: object) -> datetime:
    if value is None:
        raise ExpressionError("a time is needed, but the value is null")
    return from_ms(parse_time(value, zone), zone)


def span(text: str) -> timedelta:
    return timedelta(milliseconds=parse_duration(text))


def read_clock(text: str) -> time:
    found = _CLOCK.fullmatch(unicodedata.normalize("NFKC", text).strip())
    if not found:
        raise ExpressionError(f"{text[:40]!r} is not a time of day: write it as '10:00'")
    return time(int(found[1]), int(found[2]), int(found[3] or 0))


def at(zone: tzinfo, value: object, days: float, clock: str) -> datetime:
    if days != int(days):
        raise ExpressionError("at() counts whole days")
    return datetime.combine(read_time(zone, value).date() + timedelta(days=days), read_clock(clock), zone)


def strftime(zone: tzinfo, value: object, pattern: str) -> str:
    return read_time(zone, value).strftime(pattern)


def field(holder: Any, key: Any) -> Any:
    """An absent field, or an index past the end, is null."""
    if isinstance(holder, dict):
        # JSON has only text for keys, so that 42 and "42" are one here too.
        return holder.get(key if key in holder or not isinstance(key, int) else str(key))
    if isinstance(holder, list) and isinstance(key, int):
        return holder[key] if 0 <= key < len(holder) else None
    return None


def ordered(items: list[Any] | dict[Any, Any]) -> list[Any]:
    return sorted(items, key=str) if isinstance(items, dict) else items
