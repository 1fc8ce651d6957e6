"""Evaluates one expression over an instance's values."""

import math
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from genjin.durations import format_duration
from genjin.errors import ExpressionError, InvalidInput
from genjin.expressions.evaluation import Evaluation, Scope, evaluate_replayably
from genjin.expressions.functions import field, read_time
from genjin.expressions.inserts import unwrap
from genjin.expressions.roots import EMPTY_RECORDS
from genjin.expressions.syntax import Path, dotted, parse
from genjin.jsondata import JsonObject, to_bytes, to_text
from genjin.times import format_time, from_ms, to_ms

_LONGEST_SHOWN = 200


def condition(source: str, scope: Scope) -> tuple[bool, JsonObject]:
    """The result, and the values that it read by name. A long value is cut short, since these go in the trace."""
    result, read = evaluate_replayably(scope, lambda evaluation: _evaluate(source, evaluation))
    if not isinstance(result, bool):
        found = "null" if result is None else "a value of another kind"
        raise _failure(source, f"a condition gives true or false, not {found}: write a comparison, such as x == true")
    return result, {name: _shown(value, scope.zone) for name, value in read.items()}


def moment(source: str, scope: Scope) -> int:
    """The time that the expression gives, in milliseconds."""

    def evaluate(evaluation: Evaluation) -> int:
        result = _evaluate(source, evaluation)[0]
        try:
            return to_ms(read_time(evaluation, result))
        except InvalidInput as error:
            raise _failure(source, str(error)) from None

    return evaluate_replayably(scope, evaluate)


def value_of(source: str, evaluation: Evaluation) -> Any:
    """The result as plain JSON, which shares nothing with the scope."""
    result = _evaluate(source, evaluation)[0]
    try:
        value = _as_json(result, evaluation.scope.zone)
        evaluation.count_inserted(len(to_bytes(value)))
    except (ValueError, OverflowError) as error:
        raise _failure(source, str(error)) from None
    return value


def _evaluate(source: str, evaluation: Evaluation) -> tuple[Any, JsonObject]:
    """The result, and the value of each path by its name."""
    try:
        bare = unwrap(source)
        parsed = parse(bare)
        values = [_look_up(path, evaluation) for path in parsed.paths]
    except ExpressionError as error:
        raise _failure(source, str(error)) from None
    read = {name: None if isinstance(v, ExpressionError) else v for name, v in zip(parsed.names, values, strict=True)}
    if parsed.is_path:
        if isinstance(values[0], ExpressionError):
            raise _failure(source, str(values[0]))
        return values[0], read
    from genjin.expressions import runner  # The CEL library is large, and many flows never need it.

    try:
        return runner.run(bare, values, evaluation), read
    except ExpressionError as error:
        absent = [name for name, value in zip(parsed.names, values, strict=True) if value is None]
        raise _failure(source, f"{error} (null here: {', '.join(absent)})" if absent else str(error)) from None


def _look_up(path: Path, evaluation: Evaluation) -> Any:
    """A field that cannot be read gives its error as the value, since `a && b` may never need `b`."""
    root, scope = str(path[0]), evaluation.scope
    if root == "now" or root == "startedAt":
        return from_ms(scope.now if root == "now" else scope.started_at)
    value = getattr(scope, root)
    if root in EMPTY_RECORDS:
        value = EMPTY_RECORDS[root] | (value or {})
    if value is None:
        raise ExpressionError("there is no event here: read trigger, or keep the value in ctx with set")
    try:
        for length, key in enumerate(path[1:], 1):
            value = field(evaluation, value, key, "" if isinstance(value, dict | None) else dotted(path[:length]))
    except ExpressionError as error:
        return error
    return value


def _failure(source: str, message: str) -> ExpressionError:
    return ExpressionError(f"`{_clipped(' '.join(source.split()))}`: {message}")


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}…"


def _shown(value: Any, zone: str) -> Any:
    if isinstance(value, str):
        return _clipped(value)
    plain = _as_json(value, zone)
    if isinstance(plain, dict | list) and len(text := to_text(plain)) > _LONGEST_SHOWN:
        return _clipped(text)
    return plain


def _as_json(value: Any, zone: str) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ExpressionError("the result is not a finite number, as after dividing by zero")
        return value
    if isinstance(value, list):
        return [_as_json(item, zone) for item in value]
    if isinstance(value, dict):
        named = {key if isinstance(key, str) else to_text(key): item for key, item in value.items()}
        if len(named) < len(value):
            raise ExpressionError("two keys of the map are the same once they are text")
        return {key: _as_json(named[key], zone) for key in sorted(named)}
    if isinstance(value, datetime):
        return format_time(to_ms(value), ZoneInfo(zone))
    if isinstance(value, timedelta):
        return format_duration(value // timedelta(milliseconds=1))
    raise ExpressionError("bytes and types cannot be kept or sent: write string(x)")
