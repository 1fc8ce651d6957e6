"""JSON as genjin accepts, stores and fingerprints it."""

import hashlib
import json
import math
import re
from typing import Any

import pydantic_core
from pydantic import ValidationError

from genjin import limits
from genjin.errors import InvalidInput, TooLarge

JsonObject = dict[str, Any]

_ALWAYS_PLAIN = frozenset((str, int, bool, type(None)))
# Line breaks and tabs are not among these, since they mean something in what a person typed.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_HALF_AN_EMOJI = re.compile(rb"\xed[\xa0-\xbf][\x80-\xbf]")

REPLACEMENT = "\ufffd"


def parse_json(raw: bytes | str, what: str) -> Any:
    """Read JSON from outside. Integers keep every digit, and NaN is refused.

    Senders pass on what people type without escaping it, and cut it in the middle of an emoji. Such a character
    becomes U+FFFD, so that it cannot block the event or the page of events around it.
    """
    try:
        return _parse_strictly(raw, what)
    except InvalidInput:
        return _parse_strictly(_repaired(raw, what), what)


def _parse_strictly(raw: bytes | str, what: str) -> Any:
    try:
        return pydantic_core.from_json(raw, allow_inf_nan=False)
    except (ValueError, TypeError) as error:
        if "recursion limit" in str(error):
            raise _too_deep(what) from None
        raise InvalidInput(f"{what} is not valid JSON: {error}") from None


def decode_text(raw: bytes) -> str:
    """UTF-8, with U+FFFD in place of each broken character."""
    return _HALF_AN_EMOJI.sub(REPLACEMENT.encode(), raw).decode(errors="replace")


def _is_in_another_encoding(raw: bytes) -> bool:
    """A character that was cut gives one replacement. Text in an encoding such as GBK gives several in a row."""
    return REPLACEMENT * 2 in _HALF_AN_EMOJI.sub(b"?", raw).replace(REPLACEMENT.encode(), b"?").decode(errors="replace")


def _repaired(raw: bytes | str, what: str) -> str:
    if isinstance(raw, bytes) and _is_in_another_encoding(raw):
        raise InvalidInput(f"{what} is not valid JSON: its text is not UTF-8")
    text = raw if isinstance(raw, str) else decode_text(raw)
    try:
        value = json.loads(_CONTROL_CHARACTER.sub(REPLACEMENT, text.removeprefix("\ufeff")), strict=False)
        text = json.dumps(value, ensure_ascii=False)
    except RecursionError:
        raise _too_deep(what) from None
    except ValueError as error:
        raise InvalidInput(f"{what} is not valid JSON: {error}") from None
    # An emoji is two halves in UTF-16, so decoding from it replaces each half that stands alone.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _too_deep(what: str) -> TooLarge:
    return TooLarge(f"{what} is nested over the limit of {limits.NESTING_DEPTH} levels")


def require_plain(value: Any, what: str, depth: int = 0) -> None:
    """Refuse what parses but cannot be carried: deep nesting, and numbers such as 1e999."""
    if isinstance(value, dict | list):
        if depth >= limits.NESTING_DEPTH:
            raise _too_deep(what)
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
