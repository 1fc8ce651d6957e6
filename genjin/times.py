"""Times as people write them, and as genjin prints them."""

import contextlib
import re
import unicodedata
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator

from genjin.errors import InvalidInput

DEFAULT_ZONE = "Asia/Shanghai"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
# As seconds this is the year 5138; as milliseconds, 1973.
_SMALLEST_EPOCH_MS = 10**11
_CLOCK = r"(?:[ T,]*(?P<hour>\d{1,2})[:时点](?:(?P<minute>\d{1,2})分?)?(?::?(?P<second>\d{1,2})秒?)?)?"
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[A-Z]{{0,6}}\.?"
_SPELLINGS = (
    re.compile(r"(?P<year>\d{4}) ?[-/.年] ?(?P<month>\d{1,2}) ?[-/.月] ?(?P<day>\d{1,2}) ?[日号]?" + _CLOCK),
    # With dots the day comes first wherever dates are written so; with slashes it depends on the country.
    re.compile(r"(?P<day>\d{1,2})\.(?P<month>\d{1,2})\.(?P<year>\d{4})" + _CLOCK),
    re.compile(r"(?P<day>\d{1,2})[ -]" + _MONTH + r",?[ -](?P<year>\d{4})" + _CLOCK),
    re.compile(_MONTH + r" (?P<day>\d{1,2}),? (?P<year>\d{4})" + _CLOCK),
)


def to_ms(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def from_ms(milliseconds: int, zone: tzinfo = UTC) -> datetime:
    return (_EPOCH + milliseconds * _MILLISECOND).astimezone(zone)


def format_time(milliseconds: int, zone: tzinfo = UTC) -> str:
    return from_ms(milliseconds, zone).isoformat(timespec="milliseconds" if milliseconds % 1000 else "seconds")


def parse_time(value: object, zone: tzinfo) -> int:
    """Read a date, a date and time, or an epoch in seconds or milliseconds. No offset means `zone`."""
    try:
        moment = _read(value)
        moment = moment if moment.tzinfo else moment.replace(tzinfo=zone)
        if not 1900 <= moment.year <= 9000:
            raise OverflowError
        return to_ms(moment)
    except (ValueError, OverflowError):
        raise InvalidInput(
            f"{str(value)[:60]!r} is not a time that can be read in only one way: "
            "write the year first, such as 2027-03-01 10:00"
        ) from None


def _read(value: object) -> datetime:
    if isinstance(value, datetime):
        return value
    if isinstance(value, int | float) and not isinstance(value, bool):
        value = str(int(value)) if 19000101 <= value <= 29991231 else value
    if isinstance(value, int | float) and not isinstance(value, bool):
        return from_ms(round(value if abs(value) >= _SMALLEST_EPOCH_MS else value * 1000))
    if not isinstance(value, str):
        raise ValueError
    text = unicodedata.normalize("NFKC", value).strip().upper()
    if re.fullmatch(r"\d{9,13}(\.\d+)?", text):
        return _read(float(text))
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text)
    for spelling in _SPELLINGS:
        if found := spelling.fullmatch(text):
            return datetime(**{name: _number(part) for name, part in found.groupdict().items()}, tzinfo=None)  # noqa: DTZ001
    raise ValueError


def _number(part: str | None) -> int:
    return _MONTHS.index(part) + 1 if part in _MONTHS else int(part or 0)


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidInput(f"{name!r} is not a time zone: write a name such as Asia/Shanghai") from None
    return name


ZoneName = Annotated[str, AfterValidator(_known_zone)]
