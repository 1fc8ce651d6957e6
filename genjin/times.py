"""Times as people write them, and as genjin prints them."""

import contextlib
import math
import re
import unicodedata
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator

from genjin.durations import MINUTE, SECOND
from genjin.errors import InvalidInput

DEFAULT_ZONE = "Asia/Shanghai"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_YEAR_1900, _YEAR_2020, _YEAR_2100 = -2_209_075_200_000, 1_577_836_800_000, 4_102_444_800_000
_EPOCH_TEXT = re.compile(r"(?:\d{9,13}|-\d{8,13})(?:\.\d+)?")
_CLOCK = r"(?:[ T,]*(?P<hour>\d{1,2})[:时点](?:(?P<minute>\d{1,2})分?)?(?::?(?P<second>\d{1,2})秒?)?)?"
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[A-Z]{{0,6}}\.?"
_SPELLINGS = (
    re.compile(r"(?P<year>\d{4}) ?[-/.年] ?(?P<month>\d{1,2}) ?[-/.月] ?(?P<day>\d{1,2}) ?[日号]?" + _CLOCK),
    # Every country that writes dots puts the day first. With slashes the order depends on the country.
    re.compile(r"(?P<day>\d{1,2})\.(?P<month>\d{1,2})\.(?P<year>\d{4})" + _CLOCK),
    re.compile(r"(?P<day>\d{1,2})[ -]" + _MONTH + r",?[ -](?P<year>\d{4})" + _CLOCK),
    re.compile(_MONTH + r" (?P<day>\d{1,2}),? (?P<year>\d{4})" + _CLOCK),
)
_ISO_START = re.compile(r"(?P<year>\d{4})-?(?P<month>\d\d)-?(?P<day>\d\d)(?:[T ](?P<hour>\d\d):(?P<minute>\d\d)|$)")
_YEAR_LAST = re.compile(r"\d{1,2}[-/.]\d{1,2}[-/.](?:\d{4}|\d{2})\b")
_WRITE_THE_YEAR_FIRST = "write the year first, such as 2027-03-01 10:00"
_NOT_A_TIME = f"is not a time: {_WRITE_THE_YEAR_FIRST}"


def to_ms(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def from_ms(milliseconds: int, zone: tzinfo = UTC) -> datetime:
    return (_EPOCH + milliseconds * _MILLISECOND).astimezone(zone)


def format_time(milliseconds: int, zone: tzinfo = UTC) -> str:
    return from_ms(milliseconds, zone).isoformat(timespec="milliseconds" if milliseconds % 1000 else "seconds")


def parse_time(value: object, zone: tzinfo, *, not_after: int | None = None, old_epochs: bool = False) -> int:
    """Read a date, a date and time, or an epoch in seconds or milliseconds. A time with no offset is in `zone`.

    `not_after` says that the time is a past one, such as a birthday, which helps to tell an epoch's unit.
    `old_epochs` tells the unit as genjin 0.1 did, for the replay of its histories.
    """
    try:
        if (epoch := as_epoch(value)) is not None:
            moment = from_ms(_old_epoch_ms(value, epoch) if old_epochs else _epoch_ms(epoch, zone, not_after))
        else:
            moment = value if isinstance(value, datetime) else _read_date(value)
        if not 1900 <= moment.year <= 9000:
            raise OverflowError
        return to_ms(moment if moment.tzinfo else moment.replace(tzinfo=zone))
    except OverflowError:
        raise _unreadable(value, "is outside the years 1900 to 9000") from None


def as_epoch(value: object) -> float | None:
    """The number, if the value is an epoch. A number such as 20270301 is a date."""
    if isinstance(value, str):
        return float(text) if _EPOCH_TEXT.fullmatch(text := _normalized(value)) or _is_whole_hours(text) else None
    if (
        isinstance(value, int | float)
        and not isinstance(value, bool)
        and not (isinstance(value, float) and math.isnan(value))
    ):
        return None if _looks_like_a_date(value) and not _is_whole_hours(str(value)) else value
    return None


def _looks_like_a_date(number: float) -> bool:
    return 19000101 <= number <= 29991231


def _is_whole_hours(digits: str) -> bool:
    """Eight digits that end in 00 are no date. A birthday from 1970 to 1973, in seconds, is written so."""
    return len(digits) == 8 and digits.isdecimal() and int(digits) % 3600 == 0


def _epoch_ms(epoch: float, zone: tzinfo, not_after: int | None) -> int:
    """Up to ten digits are seconds, but a birthday in the months around January 1970 has as few in milliseconds."""
    as_ms, as_seconds = round(epoch), round(epoch * SECOND)
    if as_seconds < _YEAR_1900 or epoch >= 10**10:
        return as_ms
    if as_seconds > _YEAR_2100:
        # Every zone's midnight is on a quarter of an hour, and a value such as 9999999999, for "never", is not.
        return as_ms if epoch % (15 * MINUTE) == 0 else as_seconds
    if epoch == 0 or time() not in (from_ms(as_ms).time(), from_ms(as_ms, zone).time()):
        return as_seconds
    if not_after is None and as_seconds >= _YEAR_2020:
        return as_seconds
    if not_after is not None and as_seconds > not_after:
        return as_ms
    readings = f"{from_ms(as_ms, zone).date()} in milliseconds and {from_ms(as_seconds, zone).date()} in seconds"
    raise _unreadable(as_ms, f"is {readings}: write the date as text, such as {from_ms(as_ms, zone).date()}")


def _old_epoch_ms(written: object, epoch: float) -> int:
    if _looks_like_a_date(epoch) or (isinstance(written, str) and not re.match(r"\d{9}", _normalized(written))):
        raise _unreadable(written, _NOT_A_TIME)
    return round(epoch if abs(epoch) >= 10**11 else epoch * SECOND)


def _read_date(value: object) -> datetime:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    text = _normalized(value) if isinstance(value, str) else str(value).partition(".")[0] if is_number else ""
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text)
    for spelling in _SPELLINGS:
        if found := spelling.fullmatch(text):
            return _existing(value, found)
    if found := _ISO_START.match(text):
        _existing(value, found)
    if _YEAR_LAST.match(text):
        raise _unreadable(value, f"has two readings: {_WRITE_THE_YEAR_FIRST}")
    raise _unreadable(value, _NOT_A_TIME)


def _existing(value: object, found: re.Match[str]) -> datetime:
    try:
        return datetime(**{name: _number(part) for name, part in found.groupdict().items()}, tzinfo=None)  # noqa: DTZ001
    except ValueError as error:
        # Python names the part first. The rest of its wording changes from one release to the next.
        part = str(error).split()[0]
        raise _unreadable(value, f"does not exist: its {part} is out of range") from None


def _normalized(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().upper()


def _unreadable(value: object, why: str) -> InvalidInput:
    return InvalidInput(f"{str(value)[:60]!r} {why}")


def _number(part: str | None) -> int:
    return _MONTHS.index(part) + 1 if part in _MONTHS else int(part or 0)


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise InvalidInput(f"{name!r} is not a time zone: write a name such as Asia/Shanghai") from None
    return name


ZoneName = Annotated[str, AfterValidator(_known_zone)]
