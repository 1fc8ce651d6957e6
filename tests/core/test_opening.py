import json

import pytest

from genjin.check import load_flow
from genjin.durations import HOUR
from genjin.events import Event
from genjin.language.definition import Definition
from genjin.machine.interpreter import Machine
from genjin.machine.opening import opening_welcome
from tests.core.playing import IDS, flow, tell

ADDED = Event(id="e1", type="friend.added", time=1_800_000_000_000, stored=1_800_000_000_000, data=IDS)
WHERE = {"ref": "0123456789abcdef0123", "zone": "Asia/Shanghai"}
LATE = "now > startedAt + duration('30s')"


def welcome(step="welcome", text="Order now, ${{ trigger.customerId }}", **more):
    return json.dumps({"id": step, "action": "sendWelcome", "with": {"text": text}, **more})


def defined(*steps, **more):
    trigger = "{on: friend.added, instanceKey: [customerId], reenter: never}"
    return Definition(flow=load_flow(flow("\n".join(steps), trigger=trigger, **more), file="f.yaml", others={}))


@pytest.mark.parametrize("more", [{}, {"when": "${{ trigger.employeeId == 'li' }}"}])
def test_it_is_the_effect_that_a_workflow_begins_with_however_much_later(more):
    definition = defined(welcome(**more), tell("later", when=LATE))
    machine = Machine.start(definition, ADDED, key={"customerId": "c1"}, now=ADDED.stored + HOUR, **WHERE)
    effect = opening_welcome(definition, ADDED, **WHERE)
    assert effect == machine.next_effect(ADDED.stored + HOUR)
    assert effect.arguments == {"text": "Order now, c1"}


@pytest.mark.parametrize(
    "steps, more",
    [
        (["{id: first, set: {n: 1}}", welcome()], {}),
        ([welcome(when="trigger.employeeId == 'wang'"), welcome("second")], {}),
        ([welcome(text="${{ trigger.missing }}!")], {}),
        ([welcome(when=f"!({LATE})")], {}),
        ([welcome(text="It is ${{ now.getHours() }}")], {}),
        ([welcome()], {"context": json.dumps({"since": ["${{ now }}"]})}),
        ([welcome()], {"void": json.dumps([{"when": LATE}])}),
    ],
)
def test_there_is_none_unless_it_is_the_first_step_and_no_clock_could_change_it(steps, more):
    assert opening_welcome(defined(*steps, **more), ADDED, **WHERE) is None
