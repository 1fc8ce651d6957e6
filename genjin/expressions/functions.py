"""The functions that flows add to CEL. Those on times work in the workspace's time zone."""

import calendar
import re
import unicodedata
from datetime import datetime, time, timedelta
from typing import Any

from genjin.durations import parse_duration
from genjin.errors import ExpressionError, InvalidInput
from genjin.expressions import costs
from genjin.expressions.evaluation import Evaluation
from genjin.expressions.messages import no_such_field
from genjin.times import as_epoch, from_ms, parse_time, to_ms

_CLOCK = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?")
_NUMBER = re.compile(r"[-+]?(?:(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
_LONGEST_NUMBER = 400
_EMPTY: tuple[object, ...] = (None, "", [], {})


def read_time(evaluation: Evaluation, value: object) -> datetime:
    if value is None:
        raise ExpressionError("a time is needed, but the value is null")
    if as_epoch(value) is not None and _epoch_or_none(evaluation, value, True) != _epoch_or_none(
        evaluation, value, False
    ):
        evaluation.changed_a_value = True
    return from_ms(parse_time(value, evaluation.zone, old_epochs=evaluation.old_rules), evaluation.zone)


def _epoch_or_none(evaluation: Evaluation, value: object, old_epochs: bool) -> int | None:
    try:
        return parse_time(value, evaluation.zone, old_epochs=old_epochs)
    except InvalidInput:
        return None


def span(_: Evaluation, text: str) -> timedelta:
    return timedelta(milliseconds=parse_duration(text))


def read_clock(text: str) -> time:
    found = _CLOCK.fullmatch(unicodedata.normalize("NFKC", text).strip())
    if not found:
        raise ExpressionError(f"{text[:40]!r} is not a time of day: write it as '10:00'")
    return time(int(found[1]), int(found[2]), int(found[3] or 0))


def at(evaluation: Evaluation, value: object, days: float, clock: str) -> datetime:
    if days != int(days):
        raise ExpressionError("at() counts whole days")
    day = read_time(evaluation, value).date() + timedelta(days=days)
    return datetime.combine(day, read_clock(clock), evaluation.zone)


def strftime(evaluation: Evaluation, value: object, pattern: str) -> str:
    evaluation.spend(costs.strftime(pattern))
    return read_time(evaluation, value).strftime(pattern)


def anniversary(evaluation: Evaluation, now: datetime, value: object) -> bool:
    """Whether today has the date's month and day. In a common year, 29 February falls on the 28th."""
    if value in _EMPTY:
        return False
    zone = evaluation.zone
    today, date = now.astimezone(zone), from_ms(parse_time(value, zone, not_after=to_ms(now)), zone)
    last_day = calendar.monthrange(today.year, date.month)[1]
    return (today.month, today.day) == (date.month, min(date.day, last_day))


def default(_: Evaluation, value: Any, fallback: Any) -> Any:
    """Zero and false are values, so they stay."""
    return fallback if value in _EMPTY else value


def field(evaluation: Evaluation, holder: Any, key: Any, holder_name: str = "the value") -> Any:
    """An absent field, or an index past the end, is null. So is any field of null, or of an empty text or list."""
    if isinstance(holder, dict):
        # JSON has only text for keys, so 42 and "42" are one key here too.
        return holder.get(key if key in holder or not isinstance(key, int) else str(key))
    if isinstance(holder, list) and not isinstance(key, str):
        return holder[key] if key is not None and 0 <= key < len(holder) else None
    if holder not in _EMPTY and not evaluation.old_rules:
        evaluation.refuse(no_such_field(holder_name, holder, key))
    return None


def ordered(_: Evaluation, items: list[Any] | dict[Any, Any]) -> list[Any]:
    return sorted(items, key=str) if isinstance(items, dict) else items


def is_number_as_text(value: object) -> bool:
    if not isinstance(value, str) or len(value) > _LONGEST_NUMBER:
        return False
    return bool(_NUMBER.fullmatch(unicodedata.normalize("NFKC", value).strip()))
