"""Times and durations as people write them."""

from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from genjin.durations import LONGEST, format_duration, parse_duration
from genjin.errors import InvalidInput
from genjin.times import format_time, parse_time, to_ms

SHANGHAI = ZoneInfo("Asia/Shanghai")


@pytest.mark.parametrize(
    "written",
    [
        "2027-03-01T02:00:00Z",
        "2027-03-01 10:00",
        "2027/3/1 10:00:00",
        "2027年3月1日 10点",
        "２０２７－０３－０１　１０：００",
        "1.3.2027 10:00",
        "1 Mar 2027 10:00",
        "March 1, 2027 10:00",
        1803866400,
        "1803866400000",
    ],
)
def test_one_moment_has_many_spellings(written):
    assert format_time(parse_time(written, SHANGHAI), SHANGHAI) == "2027-03-01T10:00:00+08:00"


@pytest.mark.parametrize(
    ("cause", "spellings"),
    [
        ("has two readings: write the year first", ["01/03/2027", "1-3-27 10:00"]),
        ("does not exist", ["2027/2/29", "2027-02-30", "2027-02-29T10:00:00Z", "2027年13月1日", "2027-03-01 25:00"]),
        ("does not exist", [20270229, "31 Apr 2027"]),
        ("is not a time: write the year first", ["soon", "", None, True, [1]]),
        ("outside the years 1900 to 9000", [1e30, float("inf"), "1850-01-01", "9999-12-31"]),
    ],
)
def test_a_time_that_cannot_be_read_is_refused_with_the_true_cause(cause, spellings):
    for written in spellings:
        with pytest.raises(InvalidInput, match=cause):
            parse_time(written, SHANGHAI)


@pytest.mark.parametrize("zone", [SHANGHAI, UTC])
def test_a_birthday_reads_rightly_in_either_unit_or_is_refused_as_ambiguous(zone):
    today, refused = parse_time("2027-03-01", zone), set()
    for day in range(date(1905, 1, 1).toordinal(), date(2027, 3, 1).toordinal()):
        midnight = to_ms(datetime.combine(date.fromordinal(day), time(), zone))
        for written in (midnight, midnight // 1000):
            try:
                assert parse_time(written, zone, not_after=today) == midnight
            except InvalidInput as error:
                assert "in milliseconds" in str(error)
                refused.add(written)
    # Each is a midnight within weeks of 1 January 1970 in one unit, and a date in living memory in the other.
    assert len(refused) < 100


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (77385600000, "1972-06-15"),
        ("77385600000", "1972-06-15"),
        ("-31564800000", "1969-01-01"),
        ("77385600", "1972-06-15"),
        (-5299200000, "1969-11-01"),
        (7747200000, "1970-04-01"),
        (1814400000, "2027-07-01"),
        (9999999999, "2286-11-21"),
        (0, "1970-01-01"),
    ],
)
def test_an_epoch_is_read_in_the_unit_that_gives_a_likely_date(written, meant):
    assert format_time(parse_time(written, SHANGHAI), SHANGHAI).startswith(meant)


@given(st.integers(0, LONGEST))
def test_a_duration_reads_back_as_it_was_printed(milliseconds):
    assert parse_duration(format_duration(milliseconds)) == milliseconds


@pytest.mark.parametrize("written", ["3", "3 days", "1M", "-1d", "", "9999w"])
def test_a_duration_that_is_unclear_or_too_long_is_refused(written):
    with pytest.raises(InvalidInput):
        parse_duration(written)
