"""The one module that touches cel-expr-python: it compiles and runs CEL text, and converts values for it."""

import functools
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_math, ext_strings
from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from genjin.durations import SECOND
from genjin.errors import ExpressionError
from genjin.expressions.messages import explain_failure
from genjin.expressions.roots import TIME_ROOTS
from genjin.expressions.syntax import NUL_STAND_IN, parse
from genjin.times import to_ms

Callback = Callable[[str, Sequence[Any]], Any]
"""Runs one of the functions that are declared below, given its name and its arguments."""

_T = cel.Type
_TIMES = (_T.TIMESTAMP, _T.STRING, _T.INT, _T.DOUBLE, _T.NULL)
_JSON = (_T.MAP, _T.LIST, _T.NULL, _T.STRING, _T.INT, _T.DOUBLE, _T.BOOL)
_VALUES = (*_JSON, _T.TIMESTAMP, _T.DURATION)
_KEYS = (_T.STRING, _T.INT, _T.NULL)
_FIRST_ERROR = re.compile(r"ERROR: <input>:-?\d+:-?\d+: (.*)")

# The library binds a function when it compiles, and a compiled program is shared by every thread.
_callback: ContextVar[Callback] = ContextVar("callback")


class UnconvertibleType(Exception):
    """The library hands out a type, such as the result of `type(x)`, but does not take one back."""


def _declare(name: str, result: Any, *parameters: Sequence[Any], member: bool = False) -> cel.FunctionDecl:
    """The library dispatches on concrete types, so each combination is an overload of its own."""

    def call(*arguments: Any) -> Any:
        value = _callback.get()(name, arguments)
        return value.astimezone(UTC) if result == _T.TIMESTAMP else value

    overloads = [
        cel.Overload(f"{name}_{number}", return_type=result, parameters=types, is_member=member, impl=call)
        for number, types in enumerate(itertools.product(*parameters))
    ]
    return cel.FunctionDecl(name, overloads)


_FUNCTIONS = [
    _declare("time", _T.TIMESTAMP, _TIMES),
    _declare("span", _T.DURATION, [_T.STRING]),
    _declare("at", _T.TIMESTAMP, _TIMES, [_T.INT, _T.DOUBLE], [_T.STRING]),
    _declare("strftime", _T.STRING, _TIMES, [_T.STRING]),
    _declare("anniversary", _T.BOOL, [_T.TIMESTAMP], _TIMES),
    _declare("default", _T.DYN, _VALUES, _VALUES),
    _declare("_field", _T.DYN, _JSON, _KEYS, member=True),
    _declare("_ordered", _T.LIST, [_T.MAP, _T.LIST], member=True),
]
_FUNCTIONS_OF_PIECES = [
    _declare("_loop", _T.DYN, [_T.MAP, _T.LIST], [_T.INT], member=True),
    _declare("_method", _T.DYN, _VALUES, [_T.STRING], [_T.LIST], member=True),
    _declare("_function", _T.DYN, [_T.STRING], [_T.LIST]),
    _declare("_field_of", _T.DYN, [_T.STRING], _KEYS),
]


@functools.lru_cache(maxsize=256)
def _environment(names: tuple[str, ...], times: tuple[str, ...], for_piece: bool) -> cel.Env:
    return cel.NewEnv(
        variables={name: _T.TIMESTAMP if name in times else _T.DYN for name in names},
        extensions=[ext_strings.ExtStrings(), ext_math.ExtMath()],
        functions=[*_FUNCTIONS, *(_FUNCTIONS_OF_PIECES if for_piece else ())],
    )


def _compile(text: str, environment: cel.Env) -> cel.Expression:
    try:
        return environment.compile(text)
    except (RuntimeError, TypeError) as error:
        first = _FIRST_ERROR.search(str(error))
        raise ExpressionError(explain_failure(first[1] if first else str(error))) from None


@functools.lru_cache(maxsize=8192)
def compile_whole(source: str) -> cel.Expression:
    """The expression as one program. This is what finds mistakes of syntax and type."""
    paths = {f"_{number}": path for number, path in enumerate(parse(source).paths)}
    times = tuple(name for name, path in paths.items() if path[0] in TIME_ROOTS)
    return _compile(parse(source).cel, _environment(tuple(paths), times, False))


@functools.lru_cache(maxsize=8192)
def compile_piece(text: str, names: tuple[str, ...]) -> cel.Expression:
    return _compile(text, _environment(names, (), True))


def result_type(source: str) -> str:
    """What the expression gives: `bool`, `timestamp` and so on, or `dyn` when only running it can tell."""
    return str(compile_whole(source).return_type().name()).lower().partition("<")[0]


def run(program: cel.Expression, variables: Mapping[str, Any], callback: Callback) -> Any:
    """Raises `ExpressionError` with the library's own words, which `explain_failure` can reword."""
    outer = _callback.set(callback)
    try:
        result = program.eval(data=variables)
        failed, value = result.type() == _T.ERROR, result.plain_value()
    except (RuntimeError, OverflowError, ValueError) as error:
        failed, value = True, error
    finally:
        _callback.reset(outer)
    if failed:
        raise ExpressionError(str(value))
    return value


def with_messages(value: Any) -> Any:
    """Where no type is declared, the library takes a time or a duration only as a protobuf message."""
    if isinstance(value, dict):
        return {key: with_messages(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_messages(item) for item in value]
    if isinstance(value, datetime):
        return Timestamp(seconds=to_ms(value) // SECOND, nanos=value.microsecond * 1000)
    if isinstance(value, timedelta):
        duration = Duration()
        duration.FromTimedelta(value)
        return duration
    if isinstance(value, cel.Type):
        raise UnconvertibleType
    return value


def to_library(value: Any) -> Any:
    """A JSON value in a form that the library keeps whole."""
    if isinstance(value, str):
        if NUL_STAND_IN in value:
            raise ExpressionError("the text holds U+FDD0, which is not a character")
        return value.replace("\0", NUL_STAND_IN)
    if isinstance(value, int):
        # Only an id is this long. As text it keeps every digit, and arithmetic on it fails rather than rounds.
        return value if -(2**63) <= value < 2**64 else str(value)
    if isinstance(value, dict):
        return {to_library(key): to_library(item) for key, item in value.items()}
    return [to_library(item) for item in value] if isinstance(value, list) else value


def from_library(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace(NUL_STAND_IN, "\0")
    if isinstance(value, dict):
        return {from_library(key): from_library(item) for key, item in value.items()}
    return [from_library(item) for item in value] if isinstance(value, list) else value
