"""Evaluates one expression over an instance's values."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from genjin.durations import format_duration
from genjin.errors import ExpressionError, InvalidInput
from genjin.expressions.functions import field, read_time
from genjin.expressions.inserts import unwrap
from genjin.expressions.roots import EMPTY_RECORDS
from genjin.expressions.syntax import Parsed, Path, parse
from genjin.jsondata import JsonObject, to_text
from genjin.times import format_time, from_ms, to_ms

_LONGEST_SHOWN = 200


@dataclass(slots=True, kw_only=True)
class Scope:
    ctx: JsonObject
    trigger: JsonObject
    event: JsonObject | None = None
    """The event's data, in a rule."""
    customer: JsonObject | None = None
    employee: JsonObject | None = None
    """A record that is None, or a field that it lacks, reads as in `EMPTY_RECORDS`."""
    started_at: int
    now: int
    zone: str
    patched: Callable[[str], bool] = lambda change: True
    """Whether a named change of behaviour applies. It does not in a replay of history from before the change."""


def condition(source: str, scope: Scope) -> tuple[bool, JsonObject]:
    """The result, and the values that it read by name. A long value is cut short, since these go in the trace."""
    result, parsed, values = _evaluate(source, scope)
    if not isinstance(result, bool):
        found = "null" if result is None else "a value of another kind"
        raise _failure(source, f"a condition gives true or false, not {found}: write a comparison, such as x == true")
    return result, {name: _shown(value, scope.zone) for name, value in zip(parsed.names, values, strict=True)}


def moment(source: str, scope: Scope) -> int:
    result = _evaluate(source, scope)[0]
    try:
        return to_ms(read_time(ZoneInfo(scope.zone), result))
    except InvalidInput as error:
        raise _failure(source, str(error)) from None


def value_of(source: str, scope: Scope) -> Any:
    """The result as fresh, plain JSON."""
    result = _evaluate(source, scope)[0]
    try:
        return _plain(result, scope.zone)
    except (ValueError, OverflowError) as error:
        raise _failure(source, str(error)) from None


@functools.cache
def _library() -> Any:
    from genjin.expressions import cel  # Large, and many flows never need it.

    return cel


def _evaluate(source: str, scope: Scope) -> tuple[Any, Parsed, list[Any]]:
    try:
        bare = unwrap(source)
        parsed = parse(bare)
        values = [_look_up(path, scope) for path in parsed.paths]
    except ExpressionError as error:
        raise _failure(source, str(error)) from None
    if parsed.is_path:
        return values[0], parsed, values
    try:
        return _library().run(bare, scope.zone, values), parsed, values
    except ExpressionError as error:
        absent = [name for name, value in zip(parsed.names, values, strict=True) if value is None]
        raise _failure(source, f"{error} (null here: {', '.join(absent)})" if absent else str(error)) from None


def _look_up(path: Path, scope: Scope) -> Any:
    root = path[0]
    if root == "now" or root == "startedAt":
        return from_ms(scope.now if root == "now" else scope.started_at)
    value = getattr(scope, str(root))
    if root in EMPTY_RECORDS:
        value = EMPTY_RECORDS[str(root)] | (value or {})
    if value is None:
        raise ExpressionError("there is no event here: read trigger, or keep the value in ctx with set")
    for key in path[1:]:
        value = field(value, key)
    return value


def _failure(source: str, message: str) -> ExpressionError:
    return ExpressionError(f"`{_clipped(' '.join(source.split()))}`: {message}")


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}…"


def _shown(value: Any, zone: str) -> Any:
    if isinstance(value, str):
        return _clipped(value)
    plain = _plain(value, zone)
    if isinstance(plain, dict | list) and len(text := to_text(plain)) > _LONGEST_SHOWN:
        return _clipped(text)
    return plain


def _plain(value: Any, zone: str) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ExpressionError("the result is not a finite number, as after dividing by zero")
        return value
    if isinstance(value, list):
        return [_plain(item, zone) for item in value]
    if isinstance(value, dict):
        named = {key if isinstance(key, str) else to_text(key): item for key, item in value.items()}
        if len(named) < len(value):
            raise ExpressionError("two keys of the map are the same once they are text")
        return {key: _plain(named[key], zone) for key in sorted(named)}
    if isinstance(value, datetime):
        return format_time(to_ms(value), ZoneInfo(zone))
    if isinstance(value, timedelta):
        return format_duration(value // timedelta(milliseconds=1))
    raise ExpressionError("bytes and types cannot be kept or sent: write string(x)")
