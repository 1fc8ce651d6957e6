"""JSON as genjin accepts, stores and fingerprints it."""

import hashlib
import json
import math
from typing import Any

import pydantic_core
from pydantic import ValidationError

from genjin import limits
from genjin.errors import InvalidInput, TooLarge

JsonObject = dict[str, Any]

_ALWAYS_PLAIN = frozenset((str, int, bool, type(None)))


def parse_json(raw: bytes | str, what: str) -> Any:
    """Read JSON from outside. Integers keep every digit; NaN and broken Unicode are refused."""
    try:
        return pydantic_core.from_json(raw, allow_inf_nan=False)
    except (ValueError, TypeError) as error:
        if "recursion limit" in str(error):
            raise TooLarge(f"{what} is nested over the limit of {limits.NESTING_DEPTH} levels") from None
        raise InvalidInput(f"{what} is not valid JSON: {error}") from None


def require_plain(value: Any, what: str, depth: int = 0) -> None:
    """Refuse what parses but cannot be carried: deep nesting, and numbers such as 1e999."""
    if isinstance(value, dict | list):
        if depth >= limits.NESTING_DEPTH:
            raise TooLarge(f"{what} is nested over the limit of {limits.NESTING_DEPTH} levels")
        for item in value.values() if isinstance(value, dict) else value:
            if type(item) not in _ALWAYS_PLAIN:
                require_plain(item, what, depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise InvalidInput(f"{what} holds a number too large to represent")


def to_bytes(value: Any) -> bytes:
    return pydantic_core.to_json(value)


def to_text(value: Any) -> str:
    return to_bytes(value).decode()


def from_text(text: str | bytes) -> Any:
    """Read JSON that genjin wrote itself."""
    return json.loads(text)


def digest(*parts: object, length: int = 32) -> str:
    """A stable hex fingerprint. Stored ids are made from it, so it never changes."""
    return hashlib.sha256(to_bytes(parts)).hexdigest()[:length]


def explain(error: ValidationError) -> str:
    """Name each bad field. Values are left out, since they may be secrets."""
    problems = []
    for problem in error.errors(include_input=False, include_url=False):
        place = ".".join(str(part) for part in problem["loc"])
        message = problem["msg"].removeprefix("Value error, ")
        problems.append(f"{place}: {message}" if place else message)
    return "; ".join(problems)
