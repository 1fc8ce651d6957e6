"""What values and calls cost, in units of about one byte of memory or 30 nanoseconds.

A cost depends on the values alone, never on a clock or the machine, so a replay gives the same answer. Changing a
number here changes which expressions fail, and so needs a patch.
"""

import math
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from genjin import limits
from genjin.expressions.evaluation import Evaluation

VALUE = 16
"""Each number, text, list or map, apart from what it holds."""
LEXEME = 16
"""Each name, literal or sign of a loop's body, for each item."""

# Stored values are half this deep at most. The limit keeps Python's own recursion limit out of reach.
_DEEPEST = 2 * limits.NESTING_DEPTH
_TIME = 256  # A time or a duration travels as a protobuf message.
_REPEAT = re.compile(r"(\))?\{(?:\d*,)?(\d{1,4}),?\}")
_MOST_REPEATS = 1000  # RE2's own limit.
_UNICODE_CLASS = 30_000
_LONGEST_DECIMAL = 1400
_PADDED_DIRECTIVE = re.compile(r"%[-_^#0]{0,9}\d")


def size_of(value: Any, evaluation: Evaluation, depth: int = 0) -> int:
    if isinstance(value, str | bytes):
        return VALUE + (len(value) if value.isascii() else 3 * len(value))
    if not isinstance(value, list | dict):
        return _TIME if isinstance(value, datetime | timedelta) else VALUE
    if depth >= _DEEPEST:
        evaluation.stop(f"it builds a value that is nested over the limit of {_DEEPEST} levels")
    size = VALUE
    for item in (*value, *value.values()) if isinstance(value, dict) else value:
        size += size_of(item, evaluation, depth + 1)
    return size


def _search(text: str, sought: str, *_: Any) -> int:
    return max(len(text) - len(sought), 0) * len(sought) // 1024


def _replace(text: str, old: str, new: str, most: int = -1) -> int:
    count = text.count(old)
    return _search(text, old) + (count if most < 0 else min(count, most)) * len(new.encode())


def _split(text: str, separator: str, *_: Any) -> int:
    return _search(text, separator) + text.count(separator) * VALUE


def _join(items: list[Any], separator: str = "") -> int:
    return len(items) * len(separator.encode())


def _format(template: str, _: Any) -> int:
    return template.count("%.") * _LONGEST_DECIMAL


def _matches(text: str, pattern: str) -> int:
    """RE2 writes out each `{n}` when it compiles, and at worst visits the whole pattern for each character."""
    repeats = [(bool(group), int(count)) for group, count in _REPEAT.findall(pattern)]
    of_groups = math.prod(min(count, _MOST_REPEATS) or 1 for group, count in repeats if group)
    of_letters = sum(count for group, count in repeats if not group)
    size = (len(pattern) + of_letters) * min(of_groups, _MOST_REPEATS)
    classes = pattern.lower().count("\\p")
    compiling = size * VALUE + (classes and (classes + of_letters) * min(of_groups, _MOST_REPEATS) * _UNICODE_CLASS)
    return compiling + len(text) * size // 8


def strftime(pattern: str) -> int:
    """A directive may name a width, and Python allows 256 characters for each one of the pattern."""
    return len(pattern) * (256 if _PADDED_DIRECTIVE.search(pattern) else VALUE)


METHODS: dict[str, Callable[..., int]] = {
    "contains": _search,
    "indexOf": _search,
    "lastIndexOf": _search,
    "replace": _replace,
    "split": _split,
    "join": _join,
    "format": _format,
    "matches": _matches,
}
"""The library's methods that can cost far more than their arguments' size, with that extra cost."""

COPYING = ("+", "lowerAscii", "upperAscii", "trim", "reverse", "substring", "string", "bytes")
"""These make one copy of their argument. Every other operation of the library only reads, or gives a small result."""
