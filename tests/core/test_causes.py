"""Which events count for an instance: whose they are, when they came, and what led to its trigger."""

import json

import pytest

from tests.core.playing import IDS, START, event, flow, play, tell

CHASE = flow(
    f"{{id: wait, delay: 1h}}\n{tell('chase')}",
    trigger="{on: b.started, instanceKey: customerId, reenter: never}",
    void="[{on: [a.paid, a.started]}]",
)


def emit(kind, step="emit"):
    return json.dumps({"id": step, "action": "emit", "with": {"type": kind, "data": IDS}})


def test_an_emitted_trigger_misses_nothing_that_came_after_its_cause_and_the_cause_is_not_applied_again():
    flows = {"f": flow(f"{tell('lookUp', retry={'delay': '1m'})}\n{emit('b.started')}"), "chase": CHASE}
    slow = {"results": {"lookUp": [{"error": "retryable"}, {"ok": {}}]}}
    assert play(flows, [START, event("30s", "a.paid")], **slow).ends == ["completed@1m", "voided@1m"]
    assert play(flows, **slow).actions[-1] == "chase@1h1m"


def test_an_event_emitted_after_a_timer_takes_the_timers_time():
    flows = {"f": flow(f"{{id: wait, delay: 1d}}\n{emit('b.started')}"), "chase": CHASE}
    assert play(flows, [START, event("1h", "a.paid")]).actions[-1] == "chase@1d1h"


def test_an_emitted_void_counts_for_an_instance_that_started_after_its_cause():
    flows = {"f": flow(f"{tell('lookUp', retry={'delay': '1m'})}\n{emit('a.paid')}"), "chase": CHASE}
    played = play(flows, [START, event("30s", "b.started")], results={"lookUp": [{"error": "retryable"}, {"ok": {}}]})
    assert played.ends == ["completed@1m", "voided@1m"]


@pytest.mark.parametrize(("delay", "entries"), [("1s", 3), ("1h", 24)])
def test_emits_that_keep_coming_round_at_speed_become_a_dead_letter(delay, entries):
    played = play(flow(f"{{id: wait, delay: {delay}}}\n{emit('a.started')}", void="never"), runFor="23h30m")
    assert (len(played.instances), len(played.lines("deadLetter"))) == (entries, int(delay == "1s"))


def test_an_employees_id_ignores_letter_case_and_a_customers_does_not():
    text = flow(
        "{id: wait, delay: 1d}", trigger="{on: a.started, instanceKey: [employeeId, customerId], reenter: never}"
    )
    played = play(
        text,
        [
            event("0s", "a.started", {"employeeId": "LiMing", "customerId": "Wm1"}),
            event("1h", "a.stopped", {"employeeId": "liming", "customerId": "wm1"}),
            event("2h", "a.stopped", {"employeeId": "liming", "customerId": "Wm1"}),
            event("3h", "a.started", {"employeeId": "LIMING", "customerId": "Wm1"}),
        ],
    )
    assert (played.only["id"], played.ends, played.refusals) == ("default:f:LiMing:Wm1", ["voided@2h"], ["reenter"])


def test_an_instance_whose_void_rule_could_never_match_does_not_start():
    text = flow(
        tell("a"),
        trigger="{on: a.started, instanceKey: orderId, reenter: never}",
        void="[{on: a.stopped, match: [customerId]}]",
    )
    played = play(text, [event("0s", "a.started", {"orderId": 1}), event("1s", "a.started", {"orderId": 2, **IDS})])
    assert (played.refusals, played.actions) == (["key"], ["a@1s"])
