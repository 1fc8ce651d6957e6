"""Times and durations as people write them."""

from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from genjin.durations import LONGEST, format_duration, parse_duration
from genjin.errors import InvalidInput
from genjin.times import format_time, parse_time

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


@pytest.mark.parametrize("written", ["01/03/2027", "2027-02-30", "soon", "", None, True, 1e30])
def test_a_time_that_is_ambiguous_or_impossible_is_refused(written):
    with pytest.raises(InvalidInput, match="write the year first"):
        parse_time(written, SHANGHAI)


@given(st.integers(0, LONGEST))
def test_a_duration_reads_back_as_it_was_printed(milliseconds):
    assert parse_duration(format_duration(milliseconds)) == milliseconds


@pytest.mark.parametrize("written", ["3", "3 days", "1M", "-1d", "", "9999w"])
def test_a_duration_that_is_unclear_or_too_long_is_refused(written):
    with pytest.raises(InvalidInput):
        parse_duration(written)
