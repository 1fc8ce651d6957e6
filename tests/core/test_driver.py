"""What an instance's workflow decides to do, with no Temporal: the test plays the activities."""

import json

import pytest

from genjin.check import load_flow
from genjin.durations import DAY, SECOND
from genjin.events import Event
from genjin.language.definition import Definition
from genjin.machine.driver import ContinueAsNew, Driver, EndTask, Finish, ReadInbox, Save, Sleep
from genjin.machine.outcomes import Accepted, Confirmed, Unsettled, Withdrawn, outcome_to_json
from genjin.machine.payloads import EffectRequest, Launch, News, Reply
from tests.core.playing import IDS, flow, send, tell

NOW = 1_800_000_000_000
CALL = json.dumps({"id": "call", "action": "requestUrl", "with": {"url": "https://example.test/"}})
DELAY = "{id: wait, delay: 1d}"
TASK = Accepted(receipt={}, outstanding=True)


def event(kind, number=1):
    return Event(id=f"{kind}{number}", type=kind, time=NOW, data=dict(IDS), stored=NOW, position=number + 1)


VOID = News(events=[event("a.stopped")])


class Workflow:
    def __init__(self, *steps, saved=None, **more):
        definition = Definition(flow=load_flow(flow("\n".join(steps), **more), file="f.yaml", others={}))
        trigger = Event(id="t", type="a.started", time=NOW, data=IDS, stored=NOW, position=1)
        self.launch = Launch(
            workspace="w", ref="r", key=IDS, zone="UTC", trigger=trigger, definition={}, pin="p", saved=saved
        )
        self.now, self.shown, self.ignored = NOW, [], []
        show = lambda machine: self.shown.append(machine.state.status)  # noqa: E731
        self.driver = Driver(self.launch, definition, NOW, show=show, ignored=self.ignored.append)

    def decides(self, kind, **how):
        decision = self.driver.decide(self.now, **how)
        assert isinstance(decision, kind), decision
        return decision

    def reads(self, news=None):
        self.driver.inbox_read(self.decides(ReadInbox), news or News(), self.now)

    def saves(self, news=None, **how):
        self.driver.saved(save := self.decides(Save, **how), news or News(), self.now)
        return save.progress

    def asks(self, kind, answer=None, *, checked=True):
        request = self.decides(EffectRequest)
        assert request.kind == kind
        outcome = None if isinstance(answer, News) else outcome_to_json(answer or Accepted())
        self.driver.effect_returned(
            request, Reply(outcome=outcome, news=None if outcome else answer, checked=checked), self.now
        )
        return request

    def sleeps(self):
        return self.decides(Sleep).until


def test_a_quick_flow_is_its_actions_and_one_save():
    workflow = Workflow(tell("a"), CALL)
    assert [workflow.asks("perform").progress, workflow.asks("perform").progress] == [None, None]
    progress = workflow.saves()
    assert (progress.status, progress.finished, progress.saved.revision) == ("completed", True, 1)
    workflow.decides(Finish)
    assert workflow.shown == ["completed"]


def test_a_flow_that_opens_with_a_wait_reads_its_inbox_first_and_reads_again_before_its_timer_fires():
    workflow = Workflow(DELAY, CALL)
    workflow.reads()
    assert workflow.saves().resting
    workflow.now = workflow.sleeps()
    assert workflow.now == NOW + DAY
    workflow.reads(VOID)
    assert workflow.saves().status == "voided"
    workflow.decides(Finish)


@pytest.mark.parametrize(("before", "step", "is_saved"), [(tell("a"), CALL, False), (CALL, tell("a"), True)])
def test_the_state_is_saved_before_an_action_unless_a_retried_task_is_sure_to_find_it_again(before, step, is_saved):
    workflow = Workflow(before, step)
    workflow.asks("perform")
    assert (workflow.asks("perform").progress is not None) == is_saved


def test_after_a_timer_even_an_http_call_is_saved_first():
    workflow = Workflow(DELAY, CALL)
    workflow.reads()
    workflow.saves()
    workflow.now = workflow.sleeps()
    workflow.reads()
    assert not workflow.asks("perform").progress.resting


def test_events_found_by_the_opening_gate_are_applied_before_the_first_step():
    workflow = Workflow(tell("a"))
    workflow.asks("perform", VOID)
    progress = workflow.saves()
    assert (progress.status, progress.reached) == ("voided", [])


def test_ready_actions_run_before_a_wake_signal_is_handled():
    workflow = Workflow(CALL, tell("a"), DELAY)
    workflow.asks("perform")
    workflow.driver.wake()
    workflow.asks("perform")
    workflow.reads()
    workflow.saves()
    workflow.sleeps()
    assert not workflow.driver.should_stop_sleeping()


def test_a_result_that_the_ledger_had_is_followed_by_a_read_since_no_gate_ran():
    workflow = Workflow(tell("a"), DELAY)
    workflow.asks("perform", checked=False)
    workflow.reads()


def test_each_full_page_of_events_is_saved_before_the_next_is_read():
    workflow = Workflow(DELAY, context="{n: 0}", listen="[{on: a.noted, set: {n: '${{ ctx.n + 1 }}'}}]")
    for number in (1, 2):
        workflow.reads(News(events=[event("a.noted", number)], more=True))
        assert not workflow.saves().resting
    workflow.reads()
    assert workflow.saves().resting
    assert (workflow.driver.machine.state.ctx, workflow.shown) == ({"n": 2}, ["running"])


def test_a_slow_call_does_not_delay_a_void_and_is_waited_for():
    workflow = Workflow(CALL, tell("a"))
    request = workflow.driver.effect_is_slow(workflow.decides(EffectRequest))
    workflow.reads(VOID)
    assert (workflow.saves().finished, workflow.sleeps()) == (False, None)
    workflow.driver.slow_effect_returned(request, Reply(outcome=outcome_to_json(Accepted()), checked=True))
    assert workflow.driver.should_stop_sleeping()
    assert workflow.saves().finished


def test_what_is_outstanding_is_read_back_at_growing_gaps_and_withdrawn_by_a_cancel():
    workflow = Workflow(send("a"))
    workflow.asks("perform", TASK)
    workflow.saves()
    times = []
    for _ in range(4):
        workflow.now = workflow.sleeps()
        times.append((workflow.now - NOW) // SECOND)
        workflow.asks("read_back", Unsettled())
    assert times == [2, 4, 8, 16]
    workflow.driver.cancel("asked to")
    workflow.asks("withdraw", Withdrawn())
    assert (workflow.saves().reason, type(workflow.driver.decide(workflow.now))) == ("asked to", Finish)


def test_a_run_that_finds_a_later_state_goes_on_from_it():
    ahead = Workflow(tell("a"), DELAY, tell("b"))
    ahead.asks("perform")
    saved = ahead.saves().saved
    behind = Workflow(tell("a"), DELAY, tell("b"))
    behind.now += DAY // 2
    behind.asks("perform", checked=False)
    behind.reads(News(saved=saved))
    behind.reads()
    assert behind.saves().saved.revision == saved.revision + 1
    assert behind.sleeps() == NOW + DAY


def test_a_long_history_continues_as_new_with_the_saved_state_unless_a_signal_is_waiting():
    for signalled, expected in ((False, ContinueAsNew), (True, EndTask)):
        workflow = Workflow(DELAY)
        workflow.reads()
        workflow.saves()
        progress = workflow.saves(history_is_long=True)
        if signalled:
            workflow.driver.signal_event({"type": "a.noted"}, "e1")
        decision = workflow.decides(expected)
        assert signalled or decision.launch.saved == progress.saved


def test_a_malformed_event_signal_is_reported_and_changes_nothing_else():
    workflow = Workflow(send("a", **{"await": "confirmed", "timeout": "1d"}))
    workflow.asks("perform", TASK)
    workflow.driver.signal_event({"tipe": 1}, "e1")
    workflow.reads()
    assert "ignored" in workflow.saves().trace
    assert ["event's type" in text for text in workflow.ignored] == [True]
    workflow.now = workflow.sleeps()
    workflow.asks("read_back", Confirmed())
    assert workflow.saves().status == "completed"
