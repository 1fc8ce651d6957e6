"""The gate's rules, which the worker and the simulator share."""

from datetime import UTC

import pytest

from genjin.durations import DAY, HOUR
from genjin.errors import InvalidInput
from genjin.language.holds import MessageCap, SendWindow
from genjin.machine.gate import Facts, capped_customer, hold
from genjin.machine.outcomes import Held
from genjin.machine.state import Effect
from genjin.times import parse_time
from tests.core.playing import START, flow, play, tell

MIDNIGHT = parse_time("2027-03-01 00:00", UTC)
OFFICE_HOURS = SendWindow(hours="09:00-18:00")
ONE_A_DAY = MessageCap(count=1, per="1d")


def effect(action="sendText", window=None, **arguments):
    fixed = {"key": "k", "serial": 1, "flow": "f", "step": "s", "attempt": 1, "timeout": DAY, "saves": False}
    return Effect(action=action, arguments=arguments, window=window, **fixed)


def facts(**known):
    return Facts(**{"now": MIDNIGHT, "zone": "UTC", "paused": False} | known)


@pytest.mark.parametrize("action", ["sendText", "sendWelcome", "requestUrl", "tag"])
def test_a_pause_holds_every_action(action):
    assert hold(effect(action, OFFICE_HOURS), facts(paused=True)) == Held("paused")


def test_a_message_waits_for_its_window_and_then_for_the_cap():
    capped = {"cap": ONE_A_DAY, "recent_sends": [MIDNIGHT - 12 * HOUR]}
    message = effect(window=OFFICE_HOURS)
    assert hold(message, facts(**capped)) == Held("sendWindow", MIDNIGHT + 9 * HOUR)
    assert hold(message, facts(now=MIDNIGHT + 9 * HOUR, **capped)) == Held("message_cap", MIDNIGHT + 12 * HOUR)
    assert hold(message, facts(now=MIDNIGHT + 12 * HOUR, **capped)) is None


@pytest.mark.parametrize(
    "urgent",
    [effect("sendWelcome", OFFICE_HOURS), effect("tag", OFFICE_HOURS), effect(window=OFFICE_HOURS, transactional=True)],
)
def test_nothing_else_waits_for_them(urgent):
    assert hold(urgent, facts(cap=ONE_A_DAY, recent_sends=[MIDNIGHT])) is None
    assert capped_customer(urgent, {"customerId": "c1"}) is None


@pytest.mark.parametrize(
    ("arguments", "customer"),
    [({}, "c1"), ({"customerId": 7}, "7"), ({"groupId": "g1"}, None), ({"groupId": None}, "c1")],
)
def test_whose_cap_a_message_counts_against(arguments, customer):
    assert capped_customer(effect(**arguments), {"customerId": "c1"}) == customer


def test_a_called_flow_cannot_be_paused_in_a_test_just_as_it_cannot_by_the_command():
    flows = {"f": flow("{id: c, call: inner}"), "inner": flow(tell("a"), trigger=None)}
    with pytest.raises(InvalidInput, match="pause the flow that calls it"):
        play(flows, [{"at": "0s", "pause": "inner"}, START])
