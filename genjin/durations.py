"""Durations such as `1d12h`. Inside genjin, durations and times are whole milliseconds."""

import functools
import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from genjin.errors import InvalidInput

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
LONGEST = 3650 * DAY

_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_PART = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,6})?) ?(ms|[wdhms]) ?")
_ADVICE = "write a number and a unit, such as 500ms, 90s, 5m, 2h, 3d, 1d12h or 2w"


@functools.lru_cache(maxsize=4096)
def parse_duration(text: str) -> int:
    if "M" in text.replace("MS", ""):
        raise InvalidInput(f"{text!r} could mean minutes or months: write m for minutes, or days such as 30d")
    plain = text.strip().lower()
    if not plain or _PART.sub("", plain):
        raise InvalidInput(f"{text!r} is not a duration: {_ADVICE}")
    total = round(sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(plain)))
    if total > LONGEST:
        raise InvalidInput(f"{text!r} is over the limit of {format_duration(LONGEST)}")
    return total


def format_duration(milliseconds: int) -> str:
    parts, rest = [], abs(milliseconds)
    for unit in ("d", "h", "m", "s", "ms"):
        count, rest = divmod(rest, _UNITS[unit])
        if count:
            parts.append(f"{count}{unit}")
    return ("-" if milliseconds < 0 else "") + ("".join(parts) or "0s")


def _require_unit(value: object) -> object:
    if not isinstance(value, str):
        raise InvalidInput(f"{value!r} is not a duration: {_ADVICE}")
    return value


def _readable(text: str) -> str:
    parse_duration(text)
    return text


# Kept as written, so that a stored flow and its diff read like the file.
Duration = Annotated[str, BeforeValidator(_require_unit), AfterValidator(_readable)]
