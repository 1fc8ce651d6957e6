"""What holds for any flow and any order of events."""

import functools
import os
import random
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genjin.durations import HOUR, parse_duration
from genjin.events import Event
from genjin.language.definition import Definition
from genjin.machine.interpreter import Machine
from genjin.machine.outcomes import Accepted, Confirmed, Failed, Held, NotYet, Unsettled, Withdrawn
from genjin.machine.state import dump_state, load_state
from genjin.matching import Subscription, agrees, event_match_keys
from genjin.simulator.testfile import Happening
from genjin.steps.parallel import KINDS
from tests.core.playing import IDS, case_of, stored
from tests.core.random_flows import RandomFlows, random_events

SEEDS = range(int(os.environ.get("FLOW_SEEDS", "80")))


@functools.cache
def random_case(seed):
    rng = random.Random(seed)
    flows = RandomFlows(rng)
    texts = flows.texts()
    workspace = {"message_cap": {"count": 2, "per": "1d"}} if seed % 3 == 0 else {}
    return case_of(texts, random_events(rng), results=flows.results, runFor="8d", workspace=workspace)


@functools.cache
def played(seed):
    return random_case(seed).play()


def traces(record):
    return [line for line in record.timeline if line["instance"]]


def test_the_random_flows_reach_every_step_kind_and_every_end_that_a_flow_can_come_to():
    entries = [entry for seed in SEEDS for entry in played(seed).entries]
    reached = {
        entry.definition.flows[flow or "f"].by_id[step].kind
        for entry in entries
        for flow, _, step in (place.rpartition("/") for place in entry.machine.state.reached)
    }
    assert reached == set(KINDS)
    assert {entry.machine.state.status for entry in entries} == {"running", "completed", "voided", "expired", "failed"}


def test_nothing_is_sent_after_a_void_was_stored():
    checked = 0
    for seed in SEEDS:
        case, record = random_case(seed), played(seed)
        start, voids = case.test.starts_at, []
        written = iter(sorted((item for item in case.test.events if item.type), key=lambda e: parse_duration(e.at)))
        triggers = {entry.number: entry.machine.state.trigger for entry in record.entries}
        for line in record.timeline:
            if line["kind"] == "stored" and (item := next(written)).type == "a.stopped":
                voids.append(item.event(start, "void"))
            elif line["kind"] == "attempt":
                trigger = triggers[line["entry"]]
                for void in voids:
                    checked += 1
                    is_theirs = all(void.data.get(name, trigger.data[name]) == trigger.data[name] for name in IDS)
                    assert not (is_theirs and void.time >= trigger.time), seed
    assert checked > 10


def test_no_visit_is_done_twice():
    for seed in SEEDS:
        record = played(seed)
        done = [a.effect.key for a in record.attempts if isinstance(a.outcome, Accepted) or a.outcome.kind == "unknown"]
        assert len(done) == len(set(done)), seed
        entered = Counter((line["entry"], line["step"]) for line in traces(record) if line["kind"] == "entered")
        accepted = Counter(
            (line["entry"], line["step"]) for line in traces(record) if line.get("outcome") == "accepted"
        )
        assert accepted <= entered, seed


def test_repeated_events_change_nothing():
    for seed in SEEDS:
        case, rng = random_case(seed), random.Random(seed)
        repeats = [
            Happening(at=f"{parse_duration(item.at) + rng.randint(0, 9) * HOUR}ms", id=item.id, type=item.type)
            for item in case.test.events
            if item.type
        ]
        again = replace(case, test=case.test.model_copy(update={"events": [*case.test.events, *repeats]}))
        assert traces(again.play()) == traces(played(seed)), seed


def test_resting_as_json_changes_nothing():
    for seed in SEEDS:
        assert random_case(seed).play(packed=True).timeline == played(seed).timeline, seed


PERFORMED = (
    Accepted({"a": 1}),
    Accepted(receipt={}),
    Accepted(receipt={}, outstanding=True),
    Accepted(receipt={}, outstanding=True),
    Failed("retryable", "x", "x"),
    Failed("permanent", "x", "x"),
    Failed("unknown", "x", "x"),
    NotYet("x", "x", 1000, 2),
    Held("paused"),
)
SEEN = (Confirmed({"b": 2}), Withdrawn(), Unsettled(), Failed("permanent", "x", "x"), Failed("retryable", "x", "x"))


def drive_unruly(seed, *, through_json, repeating=False):
    """Call the machine in any order that a driver may: events come while actions are in flight, people retry."""
    rng, flows = random.Random(seed), {flow.name: flow for flow in random_case(seed).flows}
    definition, now, received, trace = Definition.of(flows["f"], flows), 0, [], []
    machine = Machine.start(definition, stored("a.started"), ref="r", key=IDS, zone="UTC", now=now)
    for _ in range(120):
        now += 1
        state, move, was_running = machine.state, rng.random(), machine.running
        if move < 0.15:
            kind = rng.choices(["a.answered", "a.noted", "a.stopped"], [10, 10, 1])[0]
            received.append(stored(kind, now, IDS | {"by": rng.choice([0, 0, 0, 1, 2, None])}))
            machine.receive(received[-1], now)
        elif move < 0.4:
            effect = machine.next_effect(now)
            assert was_running or effect is None
        elif move < 0.7 and state.effects:
            effect = rng.choice(list(state.effects.values()))
            if effect.phase == "performing" and rng.random() < 0.1:
                machine.reconsider(effect.key)
                machine.receive(stored("a.answered", now), now)
            else:
                machine.outcome(effect.key, rng.choice(PERFORMED if effect.phase == "performing" else SEEN), now)
        elif move < 0.9:
            now = max(now, (machine.next_timer() or now) + rng.choice([0, 0, 0, 30 * HOUR]))
            machine.tick(now)
        elif state.status in ("failed", "expired") and machine.finished:
            machine.retry("ann", now)
            for event in received:
                machine.receive(event, now)
            machine.resume(now)
        else:
            machine.release(now)
        if repeating and received and machine.running:
            machine.receive(received[now % len(received)], now)
        if machine.running:
            can_act = any(thread.phase == "ready" for thread in state.threads)
            assert can_act or state.effects or machine.next_timer() is not None, f"seed {seed} hangs"
        trace += machine.trace
        machine.trace = []
        if through_json:
            machine = Machine(definition, load_state(dump_state(state)))
            assert machine.state == state
    return trace, machine.state


@pytest.mark.parametrize("twist", [{"through_json": True}, {"through_json": False, "repeating": True}], ids=str)
def test_under_any_driver_it_never_raises_or_hangs_and_survives_json_and_redelivery_at_any_point(twist):
    for seed in SEEDS:
        assert drive_unruly(seed, **twist) == drive_unruly(seed, through_json=False), seed


FIELDS = st.sampled_from(["customerId", "employeeId", "orderId"])
DATA = st.dictionaries(FIELDS, st.sampled_from([1, "1", 1.0, 2, "", None, True, [1]]))


@settings(max_examples=600)
@given(st.lists(FIELDS, min_size=1, unique=True), st.lists(FIELDS, unique=True), DATA, DATA)
def test_an_event_that_reaches_an_instance_shares_a_token_with_it(key, match, extra, data):
    flow = {
        "flow": "f",
        "trigger": {"on": "a.started", "instanceKey": key, "reenter": "never"},
        "void": [{"on": "a.stopped", "match": match or None}],
        "steps": [{"id": "d", "delay": "1d"}],
    }
    trigger = stored("a.started", 0, extra | dict.fromkeys(key, 1))
    subscription = Subscription.of("w", Definition.model_validate({"flow": flow}), trigger, "ref")
    event = Event(id="e", type="a.stopped", time=0, data=data)
    assert subscription.reaches(event) == agrees(data, trigger.data, key, match)
    assert not subscription.reaches(event) or set(subscription.match_keys()) & set(event_match_keys("w", event))
