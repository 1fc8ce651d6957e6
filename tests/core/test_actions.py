"""Confirmation, the error kinds, retries, holds, and `genjin retry`."""

import pytest

from genjin.durations import DAY, HOUR
from genjin.errors import Conflict
from genjin.language.problems import InvalidFile
from genjin.machine.outcomes import Accepted, Confirmed, Failed, NotYet, Unsettled, Withdrawn
from tests.core.playing import IDS, START, event, flow, machine_of, play, send, stored, tell

NEVER = [{"confirmAfter": "never"}]
CONFIRMED = {"await": "confirmed", "timeout": "1d"}
ASK = "{id: ask, action: askApproval, with: {to: boss, title: ok?, options: [yes, no]}, timeout: 1h, saveAs: answer}"
CAP = {"message_cap": {"count": 2, "per": "7d"}}
EVENINGS = """{hours: "18:00-20:00"}"""


def steps(*each, **more):
    return flow("\n".join(each), **more)


def test_await_none_goes_on_at_acceptance_but_completes_only_once_the_task_is_sent():
    played = play(steps(send("task"), tell("after")), results={"task": [{"confirmAfter": "2h"}]})
    assert (played.actions, played.ends) == (["task@0s", "after@0s"], ["completed@2h"])


def test_under_await_none_a_timeout_only_withdraws():
    played = play(steps(send("task")), results={"task": NEVER})
    assert (played.withdrawn, played.ends) == (["task@1d"], ["completed@1d"])


def test_void_rules_hold_until_the_task_is_sent():
    played = play(steps(send("task")), [START, event("1h", "a.stopped")], results={"task": NEVER})
    assert (played.withdrawn, played.ends) == (["task@1h"], ["voided@1h"])


@pytest.mark.parametrize(("source", "via", "end"), [("kf", {}, "0s"), ("kf", {"via": "task"}, "1d"), ("api", {}, "1d")])
def test_a_message_goes_the_way_the_trigger_came_and_only_a_task_is_watched(source, via, end):
    played = play(steps(send("a", arguments=via)), [START | {"source": source}], results={"a": NEVER})
    assert played.ends == [f"completed@{end}"]


@pytest.mark.parametrize("after", ["2h", "1d"])
def test_await_confirmed_waits_and_the_trace_tells_accepted_from_confirmed(after):
    played = play(steps(send("task", **CONFIRMED), tell("after")), results={"task": [{"confirmAfter": after}]})
    assert played.actions == ["task@0s", f"after@{after}"]
    assert played.lines("attempt")[0]["outcome"] == "accepted"
    assert [line["step"] for line in played.lines("confirmed")] == ["task"]


def test_the_timeout_counts_from_acceptance_and_withdraws():
    played = play(steps(send("task", **CONFIRMED)), results={"task": [{"error": "retryable"}, *NEVER]})
    assert (played.withdrawn, played.ends, played.lines("confirmed")) == (["task@1d3s"], ["expired@1d3s"], [])


def test_a_task_that_was_sent_during_an_outage_is_confirmed_not_withdrawn():
    events = [START, {"at": "1h", "outage": "3d"}]
    played = play(steps(send("task", **CONFIRMED)), events, results={"task": [{"confirmAfter": "2h"}]})
    assert (played.withdrawn, played.ends) == ([], ["completed@3d1h"])


def test_an_approval_always_waits_and_gives_choice_and_by():
    played = play(steps(ASK), results={"ask": [{"ok": {"choice": "no", "by": "boss"}, "confirmAfter": "5m"}]})
    assert (played.only["ctx"], played.ends) == ({"answer": {"choice": "no", "by": "boss"}}, ["completed@5m"])


def asked():
    machine = machine_of(steps(ASK))
    effect = machine.next_effect(0)
    machine.outcome(effect.key, Accepted(receipt={}, outstanding=True), 0)
    return machine, effect.key


@pytest.mark.parametrize(
    ("source", "by", "choice", "at", "counts"),
    [
        ("wecom", "Boss", "yes", 5, True),
        ("operator", "cli:ann", "yes", 5, True),
        ("wecom", "li", "yes", 5, False),
        ("api", "boss", "yes", 5, False),
        ("wecom", "boss", "maybe", 5, False),
        ("wecom", "boss", "yes", HOUR + 1, False),
    ],
)
def test_only_the_person_asked_or_an_operator_can_answer_and_only_in_time(source, by, choice, at, counts):
    machine, key = asked()
    machine.receive(stored("card.clicked", at, {"taskId": key, "employeeId": by, "choice": choice}, source=source), at)
    assert machine.state.ctx["answer"] == ({"choice": choice, "by": by} if counts else {})


@pytest.mark.parametrize(
    ("by", "patched", "counts"), [("boss", True, True), ("li", True, False), ("boss", False, False)]
)
def test_an_answer_counts_before_the_sending_is_recorded_except_in_an_older_history(by, patched, counts):
    machine = machine_of(steps(ASK))
    machine.patched = lambda change: patched
    key = machine.next_effect(0).key
    machine.receive(stored("card.clicked", 5, {"taskId": key, "employeeId": by, "choice": "yes"}, source="wecom"), 5)
    assert machine.state.ctx.get("answer") == ({"choice": "yes", "by": by} if counts else None)
    assert [effect.answer for effect in machine.closing()] == (["yes"] if counts else [])


def test_the_first_answer_stands_and_the_card_is_then_closed():
    machine, key = asked()
    for at, choice in ((5, "no"), (6, "yes")):
        machine.receive(stored("card.clicked", at, {"taskId": key, "choice": choice}, source="operator"), at)
    assert [effect.answer for effect in machine.closing()] == ["no"]
    machine.outcome(key, Withdrawn(), 7)
    assert (machine.finished, machine.state.status, machine.state.ctx["answer"]["choice"]) == (True, "completed", "no")


@pytest.mark.parametrize(
    ("kind", "retry", "times"),
    [
        ("retryable", {}, ["0s", "3s", "9s", "21s", "45s"]),
        ("retryable", {"retry": {"attempts": 3, "delay": "1m", "factor": 1}}, ["0s", "1m", "2m"]),
        ("permanent", {}, ["0s"]),
        ("unknown", {}, ["0s"]),
    ],
)
def test_only_a_retryable_error_is_retried_and_under_one_key(kind, retry, times):
    played = play(steps(tell("a", **retry)), results={"a": [{"error": kind}]})
    assert (played.actions, played.only["status"]) == ([f"a@{at}" for at in times], "failed")
    assert len({attempt.effect.key for attempt in played.record.attempts}) == 1


def test_on_error_is_taken_with_ctx_error():
    error = {"code": "84061", "message": "gone"}
    played = play(steps(tell("a", onError="end")), results={"a": [{"error": "permanent", **error}]})
    assert (played.only["status"], played.only["ctx"]) == ("completed", {"error": {"kind": "permanent", **error}})


def test_the_far_side_may_ask_for_a_longer_gap_and_not_yet_uses_no_attempt():
    machine = machine_of(steps(tell("a")))
    machine.outcome(machine.next_effect(0).key, NotYet("half", "half added", 10, 5), 0)
    machine.tick(10)
    effect = machine.next_effect(10)
    machine.outcome(effect.key, Failed("retryable", "429", "slow down", 60_000), 10)
    assert (effect.attempt, machine.next_timer()) == (1, 60_010)


def test_the_recipient_defaults_to_the_triggers_and_a_missing_one_is_a_permanent_error():
    assert play(steps(send("a"))).seen["actions"][0]["with"] == IDS | {"text": "hi"}
    played = play(steps(send("a", arguments={"customerId": "${{ trigger.friend }}"})))
    assert (played.actions, played.only["status"]) == (["a@0s"], "failed")
    assert played.only["reason"].startswith("permanent error bad_argument")


def test_an_action_that_returns_after_a_void_is_withdrawn():
    machine = machine_of(steps(send("task")))
    key = machine.next_effect(0).key
    machine.receive(stored("a.stopped", 1), 1)
    machine.outcome(key, Accepted(receipt={}, outstanding=True), 2)
    assert ([effect.key for effect in machine.closing()], machine.finished) == ([key], False)


def test_an_emitted_event_starts_other_flows():
    emit = """{id: e, action: emit, with: {type: b.started, data: {customerId: "${{ trigger.customerId }}"}}}"""
    other = steps(tell("b"), trigger="{on: b.started, instanceKey: customerId, reenter: never}")
    assert play({"f": steps(emit), "other": other}).actions == ["e@0s", "b@0s"]


def test_a_flow_that_starts_itself_for_ever_is_refused_clearly(monkeypatch):
    monkeypatch.setattr("genjin.simulator.runner.MOST_EMITTED", 2)
    # The checker cannot see a type that is an insert.
    emit = """{id: e, action: emit, with: {type: "${{ 'a.started' }}", data: {employeeId: li, customerId: c1}}}"""
    with pytest.raises(InvalidFile, match="emitted over 2 events"):
        play(steps(emit, void="never"))


@pytest.mark.parametrize(
    ("window", "start", "held"),
    [
        ("""hours: "09:00-20:00" """, "2027-03-01 09:00", "0s"),
        ("""hours: "09:00-20:00" """, "2027-03-01 19:59:59", "0s"),
        ("""hours: "09:00-20:00" """, "2027-03-01 20:00", "13h"),
        ("""hours: "22:00-02:00", days: [mon]""", "2027-03-02 01:00", "0s"),
        ("""hours: "09:00-20:00", days: [mon, tue]""", "2027-03-03 18:13", "4d14h47m"),
        ("""hours: "09:00-20:00", timezone: Europe/Moscow""", "2027-03-01 10:00", "4h"),
        # National Day of 2025 ran from 1 to 8 October, and Sunday 28 September was worked for it.
        ("""hours: "09:00-20:00", days: workdays""", "2025-10-01 09:00", "8d"),
        ("""hours: "09:00-20:00", days: workdays""", "2025-09-27 09:00", "1d"),
        # New York's clocks go forward at 02:00 on 14 March 2027, and back at 02:00 on 7 November.
        ("""hours: "09:00-20:00", timezone: America/New_York""", "2027-03-13T21:00-05:00", "11h"),
        ("""hours: "09:00-20:00", timezone: America/New_York""", "2027-11-06T21:00-04:00", "13h"),
        ("""hours: "02:30-04:00", timezone: America/New_York""", "2027-03-14T01:00-05:00", "1h30m"),
        ("""hours: "02:00-02:30", timezone: America/New_York""", "2027-03-14T01:00-05:00", "1h"),
        ("""hours: "01:00-03:00", timezone: America/New_York""", "2027-11-07T01:30-05:00", "0s"),
    ],
)
def test_a_window_holds_a_message_until_it_opens(window, start, held):
    assert play(steps(send("a"), sendWindow=f"{{{window}}}"), start=start).actions == [f"a@{held}"]


def test_a_windows_zone_defaults_to_the_workspaces():
    assert play(steps(send("a"), sendWindow=EVENINGS), workspace={"timezone": "UTC"}).actions == ["a@16h"]


def test_welcomes_transactional_messages_and_other_actions_ignore_window_and_cap():
    urgent = [send(name, arguments={"transactional": True}) for name in "abc"]
    text = steps("{id: w, action: sendWelcome, with: {text: hi}}", *urgent, tell("d"), sendWindow=EVENINGS)
    assert play(text, workspace=CAP).actions == [f"{name}@0s" for name in "wabcd"]


@pytest.mark.parametrize(("name", "texts"), [("Ann", ["hi Ann"]), ("nobody", []), ("stop", [])])
def test_on_release_when_with_and_the_void_rules_are_evaluated_again(name, texts):
    text = steps(
        send("a", "hi ${{ ctx.name }}", when="ctx.name != 'nobody'"),
        sendWindow=EVENINGS,
        context="{name: you}",
        listen="""[{on: a.named, set: {name: "${{ event.name }}"}}]""",
        void="""[{when: "ctx.name == 'stop'"}]""",
    )
    assert play(text, [START, event("1h", "a.named", IDS | {"name": name})]).texts == texts


@pytest.mark.parametrize(("late", "end"), [("7h", "expired@7h"), ("8h", "completed@8h")])
def test_a_hold_longer_than_late_is_a_timeout(late, end):
    assert play(steps(send("a", late=late), sendWindow=EVENINGS)).ends == [end]


def test_a_window_that_closed_again_during_an_outage_holds_again():
    played = play(steps(send("a"), sendWindow=EVENINGS), [START, {"at": "1h", "outage": "12h"}])
    assert played.actions == ["a@1d8h"]


def test_the_cap_counts_a_customers_messages_across_flows_in_a_rolling_period():
    flows = {"f": steps(send("a"), "{id: d, delay: 1d}", send("b"), send("c")), "g": steps(send("x"))}
    assert play(flows, workspace=CAP).actions == ["a@0s", "x@0s", "b@7d", "c@7d"]


@pytest.mark.parametrize(("kind", "at"), [("permanent", "0s"), ("unknown", "7d")])
def test_a_message_that_surely_did_not_go_out_does_not_count_towards_the_cap(kind, at):
    played = play(steps(send("a", onError="b"), send("b"), send("c")), workspace=CAP, results={"a": [{"error": kind}]})
    assert played.actions[-1] == f"c@{at}"


def test_the_cap_is_per_customer_and_leaves_groups_out():
    text = steps(
        send("a"), send("b"), send("g", arguments={"groupId": "g1"}), send("o", arguments={"customerId": "c2"})
    )
    assert play(text, workspace=CAP).ends == ["completed@0s"]


def test_a_pause_stops_starts_and_holds_actions():
    other = event("2h", "a.started", IDS | {"customerId": "c2"})
    events = [START, {"at": "1h", "pause": "f"}, other, {"at": "3d", "resume": "f"}]
    played = play(steps("{id: d, delay: 1d}", tell("a")), events)
    assert (played.refusals, played.actions) == (["paused"], ["a@3d"])


def test_a_pause_longer_than_late_is_a_timeout():
    played = play(steps("{id: d, delay: 1d}", tell("a")), [START, {"at": "1h", "pause": "all"}])
    assert (played.actions, played.ends) == ([], ["expired@15d"])


def retried(machine, now, *events):
    machine.retry("ann", now)
    for each in events:
        machine.receive(each, now)
    machine.resume(now)
    return machine.next_effect(now)


def failed_at_b():
    machine = machine_of(steps(tell("a"), tell("b")))
    machine.outcome(machine.next_effect(0).key, Accepted(), 0)
    key = machine.next_effect(0).key
    machine.outcome(key, Failed("permanent", "x", "no"), 0)
    return machine, key


def test_a_retry_resumes_at_the_step_that_failed_under_the_same_key():
    machine, key = failed_at_b()
    effect = retried(machine, HOUR)
    assert (effect.step, effect.key, machine.state.status) == ("b", key, "running")


def test_a_retry_first_applies_the_events_stored_since():
    machine, _ = failed_at_b()
    assert (retried(machine, HOUR, stored("a.stopped", 5)), machine.state.status) == (None, "voided")
    with pytest.raises(Conflict, match="voided"):
        machine.retry("ann", DAY)


@pytest.mark.parametrize(("ending", "same_key"), [(Withdrawn(), False), (Unsettled(), True)])
def test_a_retry_sends_an_expired_task_anew_only_if_it_was_surely_withdrawn(ending, same_key):
    machine = machine_of(steps(send("task", **CONFIRMED)))
    key = machine.next_effect(0).key
    machine.outcome(key, Accepted(receipt={}, outstanding=True), 0)
    machine.tick(DAY)
    machine.outcome(key, ending, DAY)
    assert machine.state.status == "expired"
    assert (retried(machine, 2 * DAY).key == key) is same_key


def test_a_task_that_was_sent_just_before_its_withdrawal_counts_as_confirmed():
    machine = machine_of(steps(send("task", **CONFIRMED)))
    key = machine.next_effect(0).key
    machine.outcome(key, Accepted(receipt={}, outstanding=True), 0)
    machine.tick(DAY)
    machine.outcome(key, Confirmed(), DAY)
    assert machine.state.status == "completed"


def test_a_retry_does_not_sleep_an_expired_delay_again_nor_skip_one_that_never_began():
    expired = machine_of(steps("{id: d, delay: 1d}", tell("a")))
    expired.tick(5 * DAY)
    assert retried(expired, 6 * DAY).step == "a"

    listen = """[{on: a.set, set: {n: 9}}]"""
    broken = machine_of(steps("{id: d, delay: 1d, when: ctx.n > 5}", tell("a"), context="{n: null}", listen=listen))
    assert (retried(broken, HOUR, stored("a.set", 5)), broken.next_timer()) == (None, DAY)
