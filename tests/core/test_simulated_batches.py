"""Batches and `sendWindow.at` in the simulator."""

import pytest

from genjin.check import InvalidFlow
from genjin.simulator.verdict import failures
from tests.core.playing import case_of, event, flow, play, send

TWICE_A_DAY = """{at: ["15:00", "09:30"], days: [mon, tue, wed, thu, fri]}"""


def added(at, customer, employee="li"):
    return event(at, "a.started", {"employeeId": employee, "customerId": customer})


def tasks(played):
    return [f"{task['employeeId']}: {' '.join(task['customers'])} @{task['at']}" for task in played.seen["tasks"]]


@pytest.mark.parametrize(
    ("start", "held_for"),
    [
        ("2027-03-01 08:00", "1h30m"),
        ("2027-03-01 09:30", "0s"),
        ("2027-03-01 09:30:01", "5h29m59s"),
        ("2027-03-01 16:00", "17h30m"),
        ("2027-03-05 16:00", "2d17h30m"),
    ],
)
def test_a_message_is_held_until_the_next_time_of_day(start, held_for):
    assert play(flow(send("offer"), sendWindow=TWICE_A_DAY), start=start).actions == [f"offer@{held_for}"]


def test_a_window_has_hours_or_times_but_not_both():
    with pytest.raises(InvalidFlow, match="not both"):
        play(flow(send("offer"), sendWindow="""{at: "09:30", hours: "09:00-20:00"}"""))


def test_customers_who_come_at_any_hour_make_two_tasks_a_day_for_each_employee():
    events = [added("0s", "c1"), added("1h", "c2"), added("2h", "c3", "wang"), added("6h", "c4"), added("9h", "c5")]
    batched = play(flow(send("offer"), sendWindow=TWICE_A_DAY, batch="true"), events)
    assert tasks(batched) == ["li: c1 c2 @5h", "wang: c3 @5h", "li: c4 c5 @23h30m"]
    assert len(tasks(play(flow(send("offer"), sendWindow=TWICE_A_DAY), events))) == 5


@pytest.mark.parametrize(("leaving", "replacements"), [("a.stopped", ["li: c2 @1h"]), ("friend.removed", [])])
def test_a_void_replaces_an_unsent_task_unless_the_customer_is_no_longer_a_contact(leaving, replacements):
    events = [added("0s", "c1"), added("0s", "c2"), event("1h", leaving, {"employeeId": "li", "customerId": "c1"})]
    offer = flow(send("offer"), batch="true", void="[{on: [a.stopped, friend.removed]}]")
    played = play(offer, events, results={"offer": {"confirmAfter": "2h"}})
    assert (tasks(played), played.ends) == (["li: c1 c2 @0s", *replacements], ["voided@1h", "completed@2h"])


@pytest.mark.parametrize(
    ("expected", "passes"),
    [
        ([{"employeeId": "li", "customers": ["c2", "c1"], "at": "0s"}], True),
        ([{"customers": 2}], True),
        ([{"customers": 1}], False),
        ([{"customers": ["c1"]}], False),
        ([{"employeeId": "wang"}], False),
        ([{"at": "1s"}], False),
        ([], False),
    ],
)
def test_expected_tasks_are_compared_with_those_that_were_made(expected, passes):
    case = case_of(
        flow(send("offer"), batch="true"), [added("0s", "c1"), added("0s", "c2")], expect={"tasks": expected}
    )
    assert list(failures(case.test, case.play())) == ([] if passes else ["tasks"])
