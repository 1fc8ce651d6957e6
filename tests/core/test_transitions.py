"""The life of an instance's record, with no MongoDB: each transition is applied to a plain document."""

from dataclasses import replace

import pytest

from adapters.mongo import transitions
from adapters.mongo.record import Problem, Record, Stage
from genjin.durations import DAY, HOUR, SECOND
from genjin.machine.outcomes import Failed
from genjin.machine.state import load_state
from tests.core.playing import tell
from tests.core.test_driver import DELAY, NOW, Workflow

_OPERATORS = {
    "$exists": lambda value, wanted: (value is not None) == wanted,
    "$lt": lambda value, bound: value is not None and value < bound,
    "$ne": lambda value, other: value != other,
}


class Stored:
    def __init__(self):
        workflow = Workflow(DELAY)
        definition = workflow.driver.machine.definition
        definition = definition.model_copy(update={"flow": definition.flow.model_copy(update={"version": 1})})
        record = Record.new("w", "w:f:c1", "r", definition, workflow.launch.trigger, lane="live", zone="UTC", now=NOW)
        self.document = record.to_document()

    @property
    def record(self):
        return Record.model_validate(self.document)

    def apply(self, transition):
        for path, condition in transition.only_if.items():
            value = self.document
            for name in path.split("."):
                value = (value or {}).get(name)
            tests = condition.items() if isinstance(condition, dict) else ()
            if not (all(_OPERATORS[name](value, given) for name, given in tests) if tests else value == condition):
                return False
        assert not transition.values.keys() & set(transition.unset), "MongoDB refuses to set and unset one field"
        self.document = {k: v for k, v in (self.document | transition.values).items() if k not in transition.unset}
        return True


def resting():
    workflow = Workflow(DELAY)
    workflow.reads()
    return transitions.save(workflow.saves(), NOW, with_ending=False)


def failing(*, with_ending=True):
    workflow = Workflow(tell("a"), tell("b"))
    workflow.asks("perform")
    workflow.asks("perform", Failed("permanent", "no", "refused"))
    return transitions.save(workflow.saves(), NOW, with_ending=with_ending)


def retrying(record):
    return transitions.retry(record, load_state(record.state_json or resting().values["state"]), [], [], "live", NOW)


CANCEL = transitions.stop("cancelled", "by hand", NOW)
LOST = transitions.get_stuck(Problem(kind="lost", since=NOW, detail="gone"))
WAYS_TO = {
    Stage.QUEUED: list,
    Stage.RUNNING: lambda: [resting()],
    Stage.STUCK: lambda: [resting(), LOST],
    Stage.ENDING: lambda: [resting(), CANCEL],
    Stage.CLOSED: lambda: [failing()],
    Stage.PURGED: lambda: [failing(), transitions.purge_ledger(NOW + 1)],
}
LIVE = (Stage.QUEUED, Stage.RUNNING, Stage.STUCK)
MOVES = {
    "stop": (lambda record: CANCEL, dict.fromkeys(LIVE, Stage.ENDING)),
    "save an ending": (lambda record: failing(), dict.fromkeys(LIVE, Stage.CLOSED)),
    "close": (transitions.close, {Stage.ENDING: Stage.CLOSED}),
    "retry": (retrying, {Stage.CLOSED: Stage.QUEUED}),
    "relaunch": (
        lambda record: transitions.relaunch(record, NOW),
        dict.fromkeys(LIVE, Stage.QUEUED) | {Stage.ENDING: Stage.ENDING},
    ),
    "confirm the start": (lambda record: transitions.confirm_start(record, NOW), {Stage.QUEUED: Stage.RUNNING}),
    "purge": (
        lambda record: transitions.purge_ledger(NOW + 1),
        dict.fromkeys((Stage.CLOSED, Stage.PURGED), Stage.PURGED),
    ),
}


def at(stage):
    stored = Stored()
    assert all(stored.apply(transition) for transition in WAYS_TO[stage]())
    assert stored.record.stage is stage
    return stored


@pytest.mark.parametrize("stage", Stage)
@pytest.mark.parametrize("move", MOVES)
def test_each_transition_applies_in_its_stages_and_in_no_other(move, stage):
    stored, (transition, leads_to) = at(stage), MOVES[move]
    assert stored.apply(transition(stored.record)) == (stage in leads_to)
    assert stored.record.stage is leads_to.get(stage, stage)


def test_an_ending_set_from_outside_is_never_replaced():
    stored = at(Stage.ENDING)
    assert stored.apply(failing(with_ending=False))
    assert (stored.record.stage, stored.record.status, stored.record.reason) == (Stage.CLOSED, "cancelled", "by hand")


def test_a_save_that_is_not_the_latest_is_refused():
    assert not at(Stage.RUNNING).apply(resting())


def test_a_stop_asks_for_a_wake_and_closing_forgets_it():
    stored = at(Stage.ENDING)
    assert stored.document["wake"] == {"queue": "live", "due": NOW, "why": "cancelled"}
    stored.apply(transitions.close(stored.record))
    assert not {"wake", "listens", "open"} & stored.document.keys()


@pytest.mark.parametrize("transition", [retrying, lambda record: transitions.relaunch(record, NOW)])
def test_two_people_who_ask_for_a_workflow_at_once_get_one(transition):
    stored = at(Stage.CLOSED if transition is retrying else Stage.STUCK)
    seen = stored.record
    assert [stored.apply(transition(seen)), stored.apply(transition(seen)), stored.record.launch] == [True, False, 2]


def test_an_instance_is_looked_for_in_temporal_only_when_it_should_have_saved_again():
    def checked_after(progress):
        return transitions.save(progress, NOW, with_ending=False).values["checkAt"] - NOW

    workflow = Workflow("{id: wait, delay: 1h}")
    workflow.reads()
    sleeping = workflow.saves()
    assert checked_after(sleeping) == HOUR + 30 * SECOND
    assert checked_after(replace(sleeping, resting=False)) == 30 * SECOND
    # As a batch's member does, until its employee taps.
    assert checked_after(replace(sleeping, next_timer_at=None)) == DAY
