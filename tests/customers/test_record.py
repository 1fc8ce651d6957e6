"""The record's own rules. They need no server."""

from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from genjin.customers.aliases import AliasRules
from genjin.customers.edits import Edit
from genjin.customers.record import Contact, CustomerRecord, Listing, Tag
from genjin.errors import InvalidInput, TooLarge
from genjin.events import Event
from genjin.expressions.roots import EMPTY_RECORDS

T = 1_803_866_400_000
ZONE = ZoneInfo("Asia/Shanghai")
RULES = AliasRules(("phone", "shopUserId"))


def event(kind, second, employee="li", *, stored=None, source="wecom", **data):
    data |= {"customerId": "c1"} | ({"employeeId": employee} if employee else {})
    time = T + second * 1000
    return Event(id="e", type=kind, time=time, stored=stored or time + 500, data=data, source=source)


def listing(*tags, second=0, asked=100, employee="li", whole=True):
    asked_at = T + asked * 1000
    contact = Contact(
        employee=employee, employee_id=employee, added_at=T + second * 1000, tags=list(tags), current_at=asked_at
    )
    return Listing(customer="c1", asked_at=asked_at, name="张三", union_id=None, contacts=[contact], whole=whole)


def after(*changes):
    record = CustomerRecord(id="c1")
    for change in changes:
        record.take_event(change) if isinstance(change, Event) else record.take_listing(change)
    return record


def values(*changes):
    return after(*changes).values(ZONE, opted_out=False)


def test_an_unknown_customer_reads_as_expressions_expect():
    assert values() == EMPTY_RECORDS["customer"] | {"id": "c1"}


def test_the_first_contact_gives_the_state_and_the_last_is_the_default_employee():
    record = after(event("friend.added", 5, "Wang", state="b"), event("friend.added", 0, state="a"))
    found = record.values(ZONE, opted_out=False)
    assert (found["employees"], found["state"], record.latest_employee) == (["li", "Wang"], "a", "Wang")
    assert (found["addedAt"], found["last"]) == (
        "2027-03-01T10:00:00+08:00",
        {"friend.added": "2027-03-01T10:00:05+08:00"},
    )
    record.take_event(event("customer.transferred", 9, "WANG"))
    assert record.latest_employee == "li"


_EVENTS = st.builds(
    lambda kind, second, employee, late: event(kind, second, employee, stored=T + 10_000 + late),
    st.sampled_from(["friend.added", "friend.removed", "customer.transferred", "order.paid"]),
    st.integers(0, 3),
    st.sampled_from(["li", "wang", None]),
    st.integers(0, 3),
)


@given(st.lists(_EVENTS, max_size=8), st.randoms())
def test_the_order_and_the_repeats_of_events_do_not_matter(events, random):
    shuffled = random.sample(events * 2, 2 * len(events))
    assert values(*shuffled) == values(*events)


@pytest.mark.parametrize(
    ("changes", "employees"),
    [
        ([event("friend.added", 0, half=True)], []),
        ([event("friend.added", 0, source="gateway")], []),
        ([event("friend.added", 0), event("friend.removed", 0, stored=T + 900)], []),
        ([event("friend.removed", 0), event("friend.added", 0, stored=T + 900)], ["li"]),
        ([event("friend.added", 0), event("friend.added", 0, "wang"), event("friend.removed", 1, None)], []),
        ([event("friend.removed", 5), listing()], []),
        ([listing(), event("friend.removed", 5), listing(asked=200)], []),
        ([event("friend.removed", 5), listing(second=6)], ["li"]),
    ],
)
def test_who_is_a_present_contact(changes, employees):
    assert values(*changes)["employees"] == employees


def test_a_read_that_an_action_has_overtaken_is_dropped_and_made_again():
    record = after(event("friend.added", 0))
    record.change_tags("li", add=[Tag(id="t1", name="VIP")], remove=[], now=T + 101_000)
    record.take_listing(listing(asked=100))
    assert (record.tags, record.name, record.needs_reading) == (["VIP"], "张三", True)
    record.take_listing(listing(Tag(id="t1", name="VIP"), Tag(id="t2", name="新客"), asked=102))
    assert (record.tags, record.needs_reading) == (["VIP", "新客"], False)


def test_an_import_keeps_the_tags_that_it_cannot_see_or_name():
    read = listing(Tag(name="personal"), Tag(id="st1", name="rule"), Tag(id="t1", name="gone"))
    imported = listing(Tag(id="st1"), Tag(id="t2", name="new"), asked=200, whole=False)
    assert values(read, imported)["tags"] == ["rule", "new", "personal"]


def test_values_are_merged_and_null_removes_one():
    record = CustomerRecord(id="c1")
    Edit.read(RULES, {"phone": 13800000001, "shopUserId": 7}, {"a.b": 1, "$big": 10**30, "gone": 1}).apply(record)
    Edit.read(RULES, {"shopUserId": None}, {"gone": None, "zero": 0}).apply(record)
    assert (record.aliases, record.attributes) == ({"phone": "+8613800000001"}, {"a.b": 1, "$big": 10**30, "zero": 0})


def test_attributes_over_the_limit_are_named_and_change_nothing():
    record = CustomerRecord(id="c1")
    Edit.read(RULES, {}, {"first": "x" * 9000}).apply(record)
    with pytest.raises(TooLarge, match=r"with notes, .* 16 KiB"):
        Edit.read(RULES, {"shopUserId": "7"}, {"n": 1, "notes": "x" * 9000}).apply(record)
    assert (record.aliases, list(record.attributes)) == ({}, ["first"])


@pytest.mark.parametrize(
    "written",
    ["+86 138-0000-0001", "13800000001", 13800000001, "008613800000001", "8613800000001", "(+86) １３８ 0000 0001"],
)
def test_a_phone_number_has_one_spelling(written):
    assert RULES.spelling("phone", written) == "+8613800000001"


def test_a_number_with_no_country_code_is_of_the_workspaces_region():
    assert AliasRules(("phone",), "RU").spelling("phone", "8 (916) 123-45-67") == "+79161234567"


@pytest.mark.parametrize("written", ["138****0001", "123", "none", "1.38E+10", "13800000001,13800000002", True, " "])
def test_what_is_not_one_whole_number_is_refused(written):
    with pytest.raises(InvalidInput, match="phone"):
        Edit.read(RULES, {"phone": written}, {})


def test_an_alias_that_the_settings_do_not_name_is_refused():
    with pytest.raises(InvalidInput, match="did you mean shopUserId"):
        Edit.read(RULES, {"shopUserID": "7"}, {})
