"""The one module that touches cel-expr-python."""

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from cel_expr_python import cel
from cel_expr_python.ext import ext_math, ext_strings
from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from genjin.errors import ExpressionError
from genjin.expressions import functions
from genjin.expressions.messages import explain_failure
from genjin.expressions.roots import TIME_ROOTS
from genjin.expressions.syntax import NUL_STAND_IN, parse
from genjin.times import to_ms

_T = cel.Type
_TIMES = (_T.TIMESTAMP, _T.STRING, _T.INT, _T.DOUBLE, _T.NULL)
_HOLDERS = (_T.MAP, _T.LIST, _T.NULL, _T.STRING, _T.INT, _T.DOUBLE, _T.BOOL)
_KEYS = (_T.STRING, _T.INT, _T.NULL)
_FIRST_ERROR = re.compile(r"ERROR: <input>:-?\d+:-?\d+: (.*)")


def _declare(
    name: str, call: Callable[..., Any], result: Any, *parameters: Sequence[Any], member: bool = False
) -> cel.FunctionDecl:
    """The library dispatches on concrete types, so each combination is an overload of its own."""
    overloads = [
        cel.Overload(f"{name}_{number}", return_type=result, parameters=types, is_member=member, impl=call)
        for number, types in enumerate(itertools.product(*parameters))
    ]
    return cel.FunctionDecl(name, overloads)


def _in_utc(call: Callable[..., datetime], zone: ZoneInfo) -> Callable[..., datetime]:
    return lambda *arguments: call(zone, *arguments).astimezone(UTC)


def _untyped(call: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments: _with_messages(call(*arguments))


def _with_messages(value: Any) -> Any:
    """Where no type is declared, the library takes a time or a duration only as a protobuf message."""
    if isinstance(value, datetime):
        return Timestamp(seconds=to_ms(value) // 1000, nanos=value.microsecond * 1000)
    if isinstance(value, timedelta):
        duration = Duration()
        duration.FromTimedelta(value)
        return duration
    if isinstance(value, dict):
        return {key: _with_messages(item) for key, item in value.items()}
    return [_with_messages(item) for item in value] if isinstance(value, list) else value


@functools.lru_cache(maxsize=256)
def _environment(zone_name: str, is_time: tuple[bool, ...]) -> cel.Env:
    zone = ZoneInfo(zone_name)
    return cel.NewEnv(
        variables={f"_{number}": _T.TIMESTAMP if time else _T.DYN for number, time in enumerate(is_time)},
        extensions=[ext_strings.ExtStrings(), ext_math.ExtMath()],
        functions=[
            _declare("time", _in_utc(functions.read_time, zone), _T.TIMESTAMP, _TIMES),
            _declare("span", functions.span, _T.DURATION, [_T.STRING]),
            _declare("at", _in_utc(functions.at, zone), _T.TIMESTAMP, _TIMES, [_T.INT, _T.DOUBLE], [_T.STRING]),
            _declare("strftime", functools.partial(functions.strftime, zone), _T.STRING, _TIMES, [_T.STRING]),
            _declare("_field", _untyped(functions.field), _T.DYN, _HOLDERS, _KEYS, member=True),
            _declare("_ordered", _untyped(functions.ordered), _T.LIST, [_T.MAP, _T.LIST], member=True),
        ],
    )


@functools.lru_cache(maxsize=8192)
def _program(source: str, zone: str) -> cel.Expression:
    parsed = parse(source)
    try:
        return _environment(zone, tuple(path[0] in TIME_ROOTS for path in parsed.paths)).compile(parsed.cel)
    except (RuntimeError, TypeError) as error:
        first = _FIRST_ERROR.search(str(error))
        raise ExpressionError(explain_failure(first[1] if first else str(error))) from None


def result_type(source: str) -> str:
    """Compile it, and name what it gives: `bool`, `timestamp` and so on, or `dyn` when only running it can tell."""
    return str(_program(source, "UTC").return_type().name()).lower().partition("<")[0]


def run(source: str, zone: str, values: Sequence[Any]) -> Any:
    """`values` are those of the expression's paths, in order."""
    program = _program(source, zone)
    try:
        result = program.eval(data={f"_{number}": _carried(value) for number, value in enumerate(values)})
        failed, value = result.type() == _T.ERROR, result.plain_value()
    except (RuntimeError, OverflowError, ValueError) as error:
        failed, value = True, str(error)
    if failed:
        raise ExpressionError(explain_failure(str(value)))
    return _restored(value)


def _carried(value: Any) -> Any:
    if isinstance(value, str):
        if NUL_STAND_IN in value:
            raise ExpressionError("the text holds U+FDD0, which is not a character")
        return value.replace("\0", NUL_STAND_IN)
    if isinstance(value, int):
        # Only an id is this long. As text it keeps every digit, and arithmetic on it fails rather than rounds.
        return value if -(2**63) <= value < 2**64 else str(value)
    if isinstance(value, dict):
        return {_carried(key): _carried(item) for key, item in value.items()}
    return [_carried(item) for item in value] if isinstance(value, list) else value


def _restored(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace(NUL_STAND_IN, "\0")
    if isinstance(value, dict):
        return {_restored(key): _restored(item) for key, item in value.items()}
    return [_restored(item) for item in value] if isinstance(value, list) else value
