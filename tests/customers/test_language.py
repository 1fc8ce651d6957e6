"""`schedule`, `audience` and `goal` as an author writes them. These need no server."""

import json
from itertools import islice
from pathlib import Path
from zoneinfo import ZoneInfo

import jsonschema
import pytest

from genjin.check import InvalidFlow, load_flows
from genjin.customers.goals import interval
from genjin.events import Event
from genjin.language.definition import Definition, Flow
from genjin.language.diff import diff_flows
from genjin.language.graph import mermaid
from genjin.language.schedule import SCHEDULED, Schedule
from genjin.language.schema import flow_schema
from genjin.routing import screen
from genjin.times import format_time, parse_time
from tests.language.test_docs import blocks, named

ZONE = ZoneInfo("Asia/Shanghai")
TRIGGER = {"schedule": {"at": "10:00"}, "audience": "'VIP' in customer.tags", "maxAudience": 9, "reenter": "afterEnd"}
GOAL = {"on": "order.paid", "within": "7d", "value": "event.amount"}


def written(trigger=None, **keys):
    trigger = {name: value for name, value in (TRIGGER | (trigger or {})).items() if value is not ...}
    flow = {"trigger": trigger, "batch": False, "void": "never", "steps": [{"id": "a", "delay": "1d"}]} | keys
    return {name: value for name, value in flow.items() if value is not ...}


def load(trigger=None, **keys):
    return load_flows({"vip.yaml": json.dumps(written(trigger, **keys))}, others={})[0].flow


@pytest.mark.parametrize(
    ("trigger", "keys", "cause"),
    [
        ({"schedule": {"at": "25:00"}}, {}, "'25:00' is not a time of day"),
        ({"schedule": {"once": "2027-02-30 10:00"}}, {}, "does not exist"),
        ({"schedule": {"once": "2027-03-08"}}, {}, "has no time of day"),
        ({"schedule": {"once": "2207-03-08 10:00"}}, {}, "after the year 2100"),
        ({"schedule": {"once": "2027-03-08 10:00", "days": ["fri"]}}, {}, "runs once"),
        ({"schedule": {"days": ["fri"]}}, {}, "does not say when"),
        ({"schedule": {"at": "10:00", "days": []}}, {}, "days is empty"),
        ({"schedule": {"at": "10:00", "days": None}}, {}, "days is empty"),
        ({"schedule": {"at": "10:00", "days": ["frii"]}}, {}, "did you mean fri"),
        ({"maxAudience": ...}, {}, "needs maxAudience"),
        ({"maxAudience": 0}, {}, "maxAudience should be greater"),
        ({}, {"batch": ...}, "add batch: true"),
        ({"on": "a.b"}, {}, "not both"),
        ({"instanceKey": "orderId"}, {}, "always customerId"),
        ({"when": "true"}, {}, "write the condition as `audience`"),
        ({"audience": None}, {}, "audience is empty"),
        ({"audience": "customer.tag == 'VIP'"}, {}, "did you mean tags"),
        ({"audience": "event.total > 1"}, {}, "read customer instead"),
        ({"audience": "size(customer.tags)"}, {}, "true or false"),
        ({"schedule": ..., "on": "a.b", "instanceKey": "id"}, {}, "need a `schedule`"),
        ({}, {"void": [{"on": "employee.left"}]}, "add match: [employeeId]"),
        ({}, {"goal": {"on": "order.paid"}}, "within is missing"),
        ({}, {"goal": GOAL | {"within": "0s"}}, "within no time"),
        ({}, {"goal": GOAL | {"value": "'many'"}}, "value is a number"),
        ({}, {"goal": GOAL | {"when": "ctx.paid"}}, "judged apart from the instance"),
        ({}, {"goal": GOAL | {"on": "customer.reply"}}, "did you mean customer.replied"),
        ({}, {"goal": GOAL | {"on": "group.dismissed"}}, "can never match"),
    ],
)
def test_a_mistake_is_named(trigger, keys, cause):
    with pytest.raises(InvalidFlow) as refused:
        load(trigger, **keys)
    assert cause in str(refused.value)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ({"at": "10:00"}, ["2026-09-19 10:00:00", "2026-09-20 10:00:00"]),
        ({"at": "9:30", "days": ["Friday"]}, ["2026-09-25 09:30:00", "2026-10-02 09:30:00"]),
        # That Sunday makes up for a day of the National Day holiday.
        ({"at": "10:00", "days": "workdays"}, ["2026-09-20 10:00:00", "2026-09-21 10:00:00"]),
        ({"once": "2027/3/8 10:00:05"}, ["2027-03-08 10:00:05"]),
        ({"once": "2026-09-18 10:00"}, []),
    ],
)
def test_when_a_schedule_runs(schedule, expected):
    runs = Schedule.model_validate(schedule).runs(ZONE, after=parse_time("2026-09-18 10:00", ZONE))
    assert [format_time(run, ZONE)[:19].replace("T", " ") for run in islice(runs, 2)] == expected


def test_a_scheduled_flow_is_stored_drawn_and_compared():
    flow = load(goal=GOAL)
    assert Flow.model_validate(flow.to_json()).fingerprint() == flow.fingerprint()
    assert "every day" in mermaid(flow) and "VIP" in mermaid(flow)
    changed = load({"schedule": {"at": "11:00"}}, goal=GOAL | {"within": "3d"})
    assert [change.subject for change in diff_flows(flow, changed)] == ["trigger.schedule.at", "goal.within"]


def test_the_editors_schema_takes_a_schedule_in_place_of_an_event():
    validator = jsonschema.Draft202012Validator(flow_schema())
    assert validator.is_valid(written(goal=GOAL))
    assert not validator.is_valid(written({"maxAudience": ...})) and not validator.is_valid(written({"schedule": ...}))


def test_no_event_from_outside_starts_a_scheduled_flow():
    def started(**fields):
        given = Event(id="e", type=SCHEDULED, time=0, data={"customerId": "c1"}, **fields)
        return len(screen("w", given, [Definition(flow=load())], zone="UTC", now=0))

    assert [started(source="queue"), started(only_flow="other"), started(only_flow="vip")] == [0, 0, 1]


@pytest.mark.parametrize(
    ("conversions", "entries", "expected"),
    [(81, 263, (0.2553, 0.3662)), (15, 148, (0.0624, 0.1605)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718))],
)
def test_the_interval_is_wilsons(conversions, entries, expected):
    assert interval(conversions, entries) == pytest.approx(expected, abs=0.0001)


def test_the_guides_flows_are_valid():
    guide = (Path(__file__).parents[2] / "docs" / "authors" / "customers.md").read_text("utf-8")
    texts = {named(block): block for language, block in blocks(guide) if language == "yaml"}
    assert len(load_flows(texts, others={})) == len(texts) > 2
