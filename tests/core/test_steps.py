"""Each step kind, void rules, and expressions as a running instance meets them."""

import pytest

from genjin.language.problems import InvalidFile
from tests.core.playing import IDS, START, event, flow, play, send, tell

NEVER = [{"confirmAfter": "never"}]
MOVES = {"listen": """[{on: a.moved, set: {due: "${{ event.due }}"}}]""", "context": "{due: 2027-03-02 10:00}"}


def steps(*each, **more):
    return flow("\n".join(each), **more)


def outage(at, length):
    return {"at": at, "outage": length}


def answered(at, **data):
    return event(at, "a.answered", IDS | data)


def test_next_jumps_and_end_ends():
    text = steps(tell("a", next="c"), tell("b", next="end"), tell("c", next="b"))
    assert play(text).actions == ["a@0s", "c@0s", "b@0s"]


def test_a_false_when_skips_the_step_and_goes_to_its_next():
    text = steps(tell("a", when="trigger.vip == true", next="c", onError="b"), tell("b"), tell("c"))
    assert play(text).actions == ["c@0s"]


@pytest.mark.parametrize(
    ("more", "down_for", "actions", "end"),
    [
        ("", "2d", ["a@2d"], "completed@2d"),
        ("", "2d1s", [], "expired@2d1s"),
        (", timeout: 5d", "4d", ["a@4d"], "completed@4d"),
        (", onTimeout: end", "3d", [], "completed@3d"),
    ],
)
def test_a_delay_that_wakes_after_its_timeout_sends_nothing_stale(more, down_for, actions, end):
    played = play(steps(f"{{id: wait, delay: 1d{more}}}", tell("a")), [START, outage("0s", down_for)])
    assert (played.actions, played.ends) == (actions, [end])


@pytest.mark.parametrize(
    ("due", "actions", "end"),
    [
        ("2027-03-04 10:00", ["a@3d"], "completed@3d"),
        ("2027-03-01 15:00", ["a@5h"], "completed@5h"),
        ("2027-03-01 11:00", ["a@2h"], "completed@2h"),
        ("2027-03-01 10:59", [], "expired@2h"),
        ("soon", [], "failed@2h"),
    ],
)
def test_until_follows_ctx_and_times_out_when_more_than_late_past_its_time(due, actions, end):
    text = steps("{id: wait, until: time(ctx.due), late: 1h}", tell("a"), **MOVES)
    played = play(text, [START, event("2h", "a.moved", IDS | {"due": due})])
    assert (played.actions, played.ends) == (actions, [end])


def test_at_counts_calendar_days_in_the_workspace_zone_across_a_clock_change():
    text = steps("""{id: wait, until: "at(startedAt, 2, '10:00')", late: 1h}""", tell("a"))
    played = play(text, start="2027-03-13 10:00", workspace={"timezone": "America/New_York"})
    assert played.actions == ["a@1d23h"]


def test_the_first_matching_case_of_a_wait_wins():
    cases = """{on: a.answered, when: event.n > 5, next: big, set: {n: "${{ event.n }}"}}, {on: a.answered}"""
    text = steps(
        f"{{id: wait, waitFor: [{cases}], timeout: 1d}}", tell("small", next="end"), tell("big", "${{ ctx.n }}!")
    )
    assert play(text, [START, answered("1h", n=9), answered("2h", n=1)]).texts == ["9!"]
    assert play(text, [START, answered("1h", n=1), answered("2h", n=9)]).actions == ["small@1h"]


def wait(step, more=""):
    return f"{{id: {step}, waitFor: [{{on: a.answered}}], timeout: 1d, {more}}}"


def test_a_wait_with_no_answer_expires_or_takes_on_timeout():
    assert play(steps(wait("w"))).ends == ["expired@1d"]
    assert play(steps(wait("w", "next: end, onTimeout: a"), tell("a"))).actions == ["a@1d"]


def test_an_event_is_used_up_by_the_wait_that_it_ends():
    text = steps("{id: d, delay: 1h}", wait("one"), wait("two", "since: start"))
    assert play(text, [START, answered("1m")]).ends == ["expired@1d1h"]
    assert play(text, [START, answered("1m"), answered("2m")]).ends == ["completed@1h"]


@pytest.mark.parametrize(
    ("since", "counted"), [("", ["90m", "3h"]), ("since: start", ["30m", "90m", "3h"]), ("since: step", ["3h"])]
)
def test_events_count_from_when_the_previous_step_began_unless_since_says_otherwise(since, counted):
    text = steps("{id: one, delay: 1h}", "{id: two, delay: 1h}", wait("w", since))
    ends = {at: play(text, [START, answered(at)]).only["status"] for at in ("30m", "90m", "3h")}
    assert [at for at, status in ends.items() if status == "completed"] == counted


@pytest.mark.parametrize(("at", "status"), [("23h", "completed"), ("1d", "completed"), ("25h", "expired")])
def test_after_an_outage_an_answer_counts_only_if_it_was_stored_by_the_deadline(at, status):
    assert play(steps(wait("w")), [START, outage("1h", "3d"), answered(at)]).only["status"] == status


def test_a_loop_that_is_behind_on_its_events_loses_none():
    looks = """{id: w, waitFor: [{on: a.answered, set: {n: "${{ event.n }}"}}], timeout: 9d, onTimeout: end}"""
    events = [START, outage("1h", "1d"), *(answered(f"{2 + n}h", n=n) for n in range(4))]
    assert play(steps(looks, tell("a", "n${{ ctx.n }}", next="w")), events).texts == ["n0", "n1", "n2", "n3"]


def test_set_writes_in_order_and_keeps_types():
    text = steps("""{id: s, set: {a: "${{ 1 + 1 }}", b: "${{ [ctx.a] }}", c: "n=${{ 99.0 }}", d: ctx.a}}""")
    assert play(text).only["ctx"] == {"a": 2, "b": [2], "c": "n=99", "d": "ctx.a"}


@pytest.mark.parametrize(("n", "step"), [(9, "big"), (3, "some"), (0, "none")])
def test_switch_takes_the_first_true_case(n, step):
    cases = "{when: trigger.n > 5, next: big}, {when: trigger.n > 0, next: some}, {next: none}"
    text = steps(f"{{id: s, switch: [{cases}]}}", *(tell(name, next="end") for name in ("big", "some", "none")))
    assert play(text, [event("0s", "a.started", IDS | {"n": n})]).actions == [f"{step}@0s"]


def test_split_is_stable_by_key_and_keeps_to_its_shares():
    text = steps("{id: s, split: [{share: 20%, next: a}, {share: 80%, next: b}]}", tell("a", next="end"), tell("b"))
    events = [event(at, "a.started", IDS | {"customerId": n}) for at in ("0s", "1h") for n in range(300)]
    taken = [action.partition("@")[0] for action in play(text, events).actions]
    assert taken[:300] == taken[300:]
    assert 40 < taken[:300].count("a") < 80


def parallel(one, two, more=""):
    return f"{{id: both, parallel: {{one: [{one}], two: [{two}]}}, {more}}}"


def test_parallel_waits_for_all_branches_which_share_ctx():
    both = parallel("{id: d1, delay: 1h}, {id: s, set: {n: 1}}", "{id: d2, delay: 2h}, " + tell("a", "n${{ ctx.n }}"))
    played = play(steps(both, tell("after")))
    assert (played.actions, played.texts[0]) == (["a@2h", "after@2h"], "n1")


def test_join_any_stops_the_other_branches_and_withdraws_what_they_wait_on():
    asks = send("task", timeout="1d", **{"await": "confirmed"}) + ", " + tell("never")
    played = play(steps(parallel("{id: d, delay: 1h}", asks, "join: any"), tell("after")), results={"task": NEVER})
    assert (played.actions, played.withdrawn) == (["task@0s", "after@1h"], ["task@1h"])


def test_a_failed_branch_fails_the_instance():
    played = play(
        steps(parallel(tell("a"), "{id: d, delay: 1h}, " + tell("b"))), results={"a": [{"error": "permanent"}]}
    )
    assert (played.actions, played.ends, played.only["step"]) == (["a@0s"], ["failed@0s"], "a")


def test_a_called_flow_has_its_own_context_and_its_callers_trigger():
    sub = steps(
        tell("say", "${{ ctx.word }} ${{ ctx.name }} ${{ trigger.customerId }}"),
        "{id: s, set: {mine: 1}}",
        trigger=None,
        context="{word: hello, name: nobody}",
    )
    played = play({"f": steps("{id: c, call: sub, with: {name: Ann}, saveAs: out}"), "sub": sub})
    assert (played.actions, played.texts) == (["sub/say@0s"], ["hello Ann c1"])
    assert played.only["ctx"] == {"out": {"word": "hello", "name": "Ann", "mine": 1}}


def test_a_called_flow_ends_when_its_caller_does():
    flows = {"f": steps("{id: c, call: sub}"), "sub": steps("{id: d, delay: 1d}", tell("a"), trigger=None)}
    played = play(flows, [START, event("1h", "a.stopped")])
    assert (played.actions, played.ends) == ([], ["voided@1h"])


def test_an_error_in_a_called_flow_goes_to_the_calls_on_error():
    main = steps("{id: c, call: sub, onError: sorry, next: end}", tell("sorry", "${{ ctx.error.code }}!"))
    played = play(
        {"f": main, "sub": steps(tell("a"), trigger=None)}, results={"a": [{"error": "permanent", "code": "x"}]}
    )
    assert played.texts == ["hi", "x!"]


def test_a_flow_that_is_called_twice_acts_twice():
    flows = {"f": steps("{id: c1, call: sub}", "{id: c2, call: sub}"), "sub": steps(tell("a"), trigger=None)}
    assert len({attempt.effect.key for attempt in play(flows).record.attempts}) == 2


def test_void_never_lets_nothing_stop_it():
    assert play(steps("{id: d, delay: 1d}", void="never"), [START, event("1h", "a.stopped")]).ends == ["completed@1d"]


def test_a_void_rule_may_have_a_condition_on_its_event():
    text = steps("{id: d, delay: 1d}", void="[{on: a.answered, when: event.n > 5}]")
    assert play(text, [START, answered("1h", n=1), answered("2h", n=9)]).ends == ["voided@2h"]


def test_a_void_rule_over_ctx_is_checked_before_every_step():
    played = play(steps("{id: s, set: {stop: true}}", tell("a"), void="[{when: ctx.stop}]", context="{stop: false}"))
    assert (played.actions, played.ends) == ([], ["voided@0s"])


def test_a_void_stops_the_retries():
    played = play(steps(tell("a")), [START, event("5s", "a.stopped")], results={"a": [{"error": "retryable"}]})
    assert (played.actions, played.ends) == (["a@0s", "a@3s"], ["voided@5s"])


@pytest.mark.parametrize(
    "rules",
    [
        {"void": "[{on: a.stopped, when: event.n > 5}, {on: a.stopped}]"},
        {"listen": """[{on: a.stopped, set: {n: "${{ event.n + 1 }}"}}]"""},
    ],
)
def test_a_broken_rule_does_not_hide_a_void(rules):
    assert play(steps("{id: d, delay: 1d}", **rules), [START, event("1h", "a.stopped")]).ends == ["voided@1h"]


def test_an_absent_field_is_null_and_a_failing_condition_is_never_false():
    played = play(steps(tell("a", when="trigger.no.such == null"), tell("b", when="trigger.total > 5"), tell("c")))
    assert (played.actions, played.only["status"], played.only["step"]) == (["a@0s"], "failed", "b")


def test_null_inside_text_is_a_permanent_error_and_nothing_is_sent():
    text = steps(tell("a", "hi ${{ trigger.name }}", onError="b", next="end"), tell("b", "${{ ctx.error.kind }}"))
    assert play(text).texts == ["permanent"]


def test_inserted_values_stay_data():
    fetch = """{id: b, action: requestUrl, with: {url: "https://example.com/${{ trigger.x }}?q=${{ trigger.x }}"}}"""
    played = play(steps(tell("a", "${{ trigger.x }}"), fetch), [event("0s", "a.started", IDS | {"x": "${{1}}/&"})])
    told, fetched = (action["with"] for action in played.seen["actions"])
    assert told["text"] == "${{1}}/&"
    assert fetched["url"] == "https://example.com/%24%7B%7B1%7D%7D%2F%26?q=%24%7B%7B1%7D%7D%2F%26"


def test_a_context_past_its_limit_fails_the_instance():
    text = steps("""{id: s, set: {x: "${{ ctx.x + ctx.x }}"}}""", "{id: d, delay: 1h, next: s}", context="{x: ab}")
    assert "over the limit of 256 KiB" in play(text).only["reason"]


def test_a_loop_whose_wait_is_already_over_fails_rather_than_spins():
    played = play(steps("{id: w, until: startedAt, late: 1d}", tell("a", next="w")))
    assert (played.actions, played.only["status"]) == (["a@0s"], "failed")


def test_a_daily_loop_runs_for_all_of_run_for_and_a_faster_one_is_refused_clearly():
    played = play(steps("{id: d, delay: 1d}", tell("a", next="d")))
    assert (len(played.actions), played.only["status"]) == (400, "running")
    with pytest.raises(InvalidFile, match=r"still looping .* at step d .* shorten runFor"):
        play(steps("{id: d, delay: 1s, next: d}"))
