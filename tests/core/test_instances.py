"""Keys, matching, order, re-entry, rollout, exclusion, versions and the trace."""

import pytest

from genjin.identity import instance_id
from genjin.language.problems import InvalidFile
from tests.core.playing import IDS, START, event, flow, play, send, tell

WAITS = f"{{id: wait, delay: 1d}}\n{tell('after')}"
NOTES = {"context": "{seen: ''}", "listen": """[{on: a.noted, set: {seen: "${{ ctx.seen + event.n }}"}}]"""}


def trigger(key="customerId", reenter="afterEnd", more=""):
    return f"{{on: a.started, instanceKey: {key}, reenter: {reenter}, {more}}}"


def noted(at, n, **more):
    return event(at, "a.noted", IDS | {"n": n}, **more)


def rival(on, priority, steps=WAITS, reenter="never", by=""):
    starts = f"{{on: {on}, instanceKey: [employeeId, customerId], reenter: {reenter}}}"
    return flow(steps, trigger=starts, exclusive=f"{{group: g, priority: {priority}, {by}}}")


def test_an_id_that_is_already_in_the_inbox_is_dropped():
    played = play(flow(tell("a")), [START | {"id": "x"}, event("1h", "a.started", id="x")])
    assert (played.actions, played.refusals) == (["a@0s"], [])


def test_the_instance_id_is_workspace_flow_and_key():
    assert play(flow(WAITS)).only["id"] == "default:f:li:c1"


def test_ids_are_escaped_and_long_ones_hashed():
    assert instance_id("w", "f", "a:b", "c") != instance_id("w", "f", "a", "b:c")
    first, second = (instance_id("w", "f", "客" * 100 + end) for end in "12")
    assert first != second
    assert len(first.encode()) <= 200


def test_a_number_and_its_text_are_one_key():
    events = [event("0s", "a.started", {"orderId": 42}), event("1s", "a.started", {"orderId": "42"})]
    assert play(flow(WAITS, trigger=trigger("orderId")), events).refusals == ["running"]


@pytest.mark.parametrize("customer", [{}, {"customerId": None}, {"customerId": ""}, {"customerId": ["c1"]}])
def test_a_trigger_without_its_whole_key_starts_nothing(customer):
    played = play(flow(WAITS), [event("0s", "a.started", {"employeeId": "li", **customer})])
    assert (played.instances, played.refusals) == ([], ["key"])


def test_a_trigger_may_name_several_types():
    text = flow(tell("a"), trigger="{on: [a.started, b.started], instanceKey: customerId, reenter: afterEnd}")
    assert play(text, [START, event("1h", "b.started")]).actions == ["a@0s", "a@1h"]


def test_a_trigger_condition_that_cannot_be_evaluated_is_an_error_not_false():
    played = play(flow(WAITS, trigger=trigger(more="when: event.total > 5")))
    assert (played.instances, played.refusals) == ([], ["error"])


@pytest.mark.parametrize(
    ("data", "voided"),
    [
        ({"customerId": "c1"}, ["li:c1", "wang:c1"]),
        ({"employeeId": "li"}, ["li:c1", "li:c2"]),
        ({"employeeId": "li", "customerId": "c2"}, ["li:c2"]),
        ({"employeeId": "wang", "customerId": "c2"}, []),
        ({"orderId": 7}, []),
    ],
)
def test_an_event_reaches_instances_that_agree_on_every_key_field_it_carries(data, voided):
    pairs = [("li", "c1"), ("wang", "c1"), ("li", "c2")]
    starts = [event("0s", "a.started", {"employeeId": e, "customerId": c}) for e, c in pairs]
    played = play(flow(WAITS), [*starts, event("1h", "a.stopped", data)])
    assert [each["id"].removeprefix("default:f:") for each in played.instances if each["status"] == "voided"] == voided


@pytest.mark.parametrize(
    ("rule", "data", "status"),
    [
        ("", {"orderId": 7}, "voided"),
        ("", {"orderId": 7, "customerId": "c2"}, "completed"),
        ("", {"customerId": "c1"}, "completed"),
        ("match: customerId", {"customerId": "c1"}, "voided"),
        ("match: customerId", {"customerId": "c1", "orderId": 8}, "voided"),
        ("match: customerId", {"orderId": 7}, "completed"),
        ("match: [customerId, orderId]", {"customerId": "c1"}, "completed"),
    ],
)
def test_the_customer_must_agree_too_and_match_replaces_the_key(rule, data, status):
    text = flow(WAITS, trigger=trigger("orderId"), void=f"[{{on: a.stopped, {rule}}}]")
    events = [event("0s", "a.started", {"orderId": 7, "customerId": "c1"}), event("1h", "a.stopped", data)]
    assert play(text, events).only["status"] == status


def test_an_event_goes_to_listen_then_void_then_wait_for():
    text = flow(
        f"{{id: wait, waitFor: [{{on: a.noted}}], timeout: 1d}}\n{tell('after')}",
        void="""[{when: "ctx.seen == 'x'"}]""",
        **NOTES,
    )
    played = play(text, [START, noted("1h", "x")])
    assert (played.ends, played.lines("matched")) == (["voided@1h"], [])


def test_events_apply_in_the_order_they_were_stored():
    events = [START, noted("1h", "a", time="50m"), noted("1h", "b", time="10m"), noted("1h", "c")]
    assert play(flow(WAITS, **NOTES), events).only["ctx"] == {"seen": "abc"}


def test_an_event_goes_before_a_timer_that_is_due_at_that_instant():
    played = play(flow(WAITS), [START, event("1d", "a.stopped")])
    assert (played.actions, played.ends) == ([], ["voided@1d"])


def test_an_event_that_overtook_its_trigger_is_applied_before_the_first_step():
    events = [noted("5s", "a"), event("9s", "a.started", time="2s")]
    assert play(flow(tell("a", "[${{ ctx.seen }}]"), **NOTES), events).texts == ["[a]"]


def test_an_event_from_before_the_trigger_in_whole_seconds_is_not_applied():
    events = [noted("900ms", "a"), noted("1s", "b"), event("1500ms", "a.started"), noted("1h", "c", time="0s")]
    assert play(flow(WAITS, **NOTES), events).only["ctx"] == {"seen": "b"}


def test_the_trigger_is_not_applied_to_its_own_instance():
    assert play(flow(WAITS, void="[{on: a.started}]")).ends == ["completed@1d"]


def test_a_trigger_that_ends_the_live_instance_is_judged_after_it_has_ended():
    played = play(flow(WAITS, void="[{on: a.started}]"), [START, event("1h", "a.started")])
    assert played.ends == ["voided@1h", "completed@1d1h"]


def test_an_event_cannot_claim_a_time_in_the_future():
    text = flow(f"{{id: wait, until: startedAt + span('1h'), late: 1h}}\n{tell('a')}")
    assert play(text, [START | {"time": "30d"}]).actions == ["a@1h"]


@pytest.mark.parametrize(
    ("reenter", "entries", "refusals"),
    [
        ("never", 1, ["running", "reenter", "reenter"]),
        ("afterEnd", 3, ["running"]),
        ("10d", 2, ["running", "reenter"]),
    ],
)
def test_re_entry(reenter, entries, refusals):
    events = [event(at, "a.started") for at in ("0s", "1h", "2d", "10d")]
    played = play(flow(WAITS, trigger=trigger(reenter=reenter)), events)
    assert (len(played.instances), played.refusals) == (entries, refusals)


def test_raising_a_rollout_keeps_those_already_in():
    events = [event("0s", "a.started", {"customerId": number}) for number in range(300)]
    none, few, more, everyone = (
        {each["id"] for each in play(flow(tell("a"), trigger=trigger(more=f"rollout: {share}%")), events).instances}
        for share in (0, 20, 50, 100)
    )
    assert set() == none < few < more < everyone
    assert (40 < len(few) < 80, len(everyone)) == (True, 300)


def test_a_higher_priority_ends_the_holder_before_its_own_first_action():
    flows = {"low": rival("a.started", 1, send("task")), "high": rival("b.started", 2, tell("first"))}
    played = play(flows, [START, event("1h", "b.started")], results={"task": [{"confirmAfter": "never"}]})
    assert played.ends == ["superseded@1h", "completed@1h"]
    order = [line["kind"] for line in played.record.timeline if line["kind"] in ("attempt", "withdrawn")]
    assert order == ["attempt", "withdrawn", "attempt"]


@pytest.mark.parametrize("priority", [1, 0])
def test_an_equal_or_lower_priority_does_not_start_and_keeps_its_entry(priority):
    flows = {"holder": rival("a.started", 1), "other": rival("b.started", priority)}
    played = play(flows, [START, event("1h", "b.started"), event("2d", "b.started")])
    assert (played.refusals, played.ends) == (["exclusive"], ["completed@1d", "completed@3d"])


def test_of_the_flows_one_event_triggers_the_highest_starts_then_the_first_by_name():
    flows = {name: rival("a.started", priority, tell(name)) for name, priority in (("a", 1), ("z", 5), ("m", 5))}
    played = play(flows)
    assert (played.actions, played.refusals) == (["m@0s"], ["exclusive", "exclusive"])


@pytest.mark.parametrize(("by", "refusals"), [("", []), ("by: employeeId", ["exclusive"])])
def test_a_group_is_exclusive_per_subject(by, refusals):
    events = [START, event("1h", "a.started", IDS | {"customerId": "c2"})]
    assert play(rival("a.started", 1, by=by), events).refusals == refusals


def test_an_instance_keeps_its_version_with_its_wording_and_sub_flows():
    def main(text):
        return flow(f"{{id: wait, delay: 1d}}\n{tell('own', text)}\n{{id: sub, call: sub}}", flow="main")

    def sub(text):
        return flow(tell("inner", text), trigger=None, flow="sub")

    other = event("2h", "a.started", IDS | {"customerId": "c2"})
    played = play(
        {"main": main("old"), "sub": sub("old sub")},
        [START, {"at": "1h", "publish": "main2"}, {"at": "1h", "publish": "sub2"}, other],
        later={"main2": main("new"), "sub2": sub("new sub")},
    )
    assert played.texts == ["old", "old sub", "new", "new sub"]
    assert [each["version"] for each in played.instances] == [1, 2]


def test_an_instance_listens_for_what_its_own_version_listens_for():
    later = {"v2": flow(WAITS, void="[{on: b.stopped}]", flow="f")}
    events = [START, {"at": "1h", "publish": "v2"}, event("2h", "b.stopped"), event("3h", "a.stopped")]
    assert play(flow(WAITS), events, later=later).ends == ["voided@3h"]


def test_unchanged_content_publishes_nothing_and_a_version_never_changes():
    assert play({"f": flow(WAITS), "again": "# a comment\n" + flow(WAITS, flow="f")}).only["version"] == 1
    with pytest.raises(InvalidFile, match="version 3 of f is already published"):
        play({"f": flow(WAITS, version=3), "again": flow(tell("a"), flow="f", version=3)})


def test_the_trace_has_steps_conditions_with_their_values_events_and_attempts():
    text = flow(f"{{id: wait, delay: 1d}}\n{tell('after', when='size(ctx.seen) > 0')}", **NOTES)
    played = play(text, [START, noted("1h", "x")], results={"after": [{"error": "retryable"}, {"ok": {"n": 1}}]})
    assert [line["step"] for line in played.lines("entered")] == ["wait", "after"]
    assert [(line["result"], line["values"]) for line in played.lines("condition")] == [(True, {"ctx.seen": "x"})]
    assert [line["type"] for line in played.lines("event")] == ["a.noted"]
    first, second = played.lines("attempt")
    assert (first["error"]["kind"], second["attempt"], second["result"]) == ("retryable", 2, {"n": 1})


def test_a_trigger_stored_in_an_outage_starts_afterwards_with_what_was_stored_since():
    events = [{"at": "0s", "outage": "2d"}, event("1h", "a.started"), event("2h", "a.stopped")]
    played = play(flow(tell("a")), events)
    assert (played.actions, played.ends) == ([], ["voided@2d"])


def test_after_an_outage_a_trigger_is_judged_once_the_overdue_instance_has_ended():
    played = play(flow(WAITS), [START, {"at": "1h", "outage": "1d11h"}, event("1d2h", "a.started")])
    assert played.ends == ["completed@1d12h", "completed@2d12h"]
