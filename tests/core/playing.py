"""Plays a flow that is written inline, through the same reading and running as `genjin test`."""

import json
import textwrap
from dataclasses import dataclass

from genjin.check import load_flow
from genjin.events import Event
from genjin.language.definition import Definition
from genjin.machine.interpreter import Machine
from genjin.simulator.observer import Record
from genjin.simulator.suite import read_cases
from genjin.simulator.verdict import observed

IDS = {"employeeId": "li", "customerId": "c1"}
TRIGGER = "{on: a.started, instanceKey: [employeeId, customerId], reenter: afterEnd}"


def flow(steps, *, trigger=TRIGGER, void="[{on: a.stopped}]", **more):
    """`steps` has one step a line. A flow with no trigger is one that is called."""
    head = ({"trigger": trigger, "void": void} if trigger else {}) | more
    items = (f"  - {line}" for line in textwrap.dedent(steps).strip().splitlines())
    return "\n".join([*(f"{key}: {value}" for key, value in head.items()), "steps:", *items])


def tell(step, text="hi", **more):
    """A step whose action is not held, watched or confirmed."""
    return json.dumps({"id": step, "action": "notifyRobot", "with": {"text": text}, **more})


def send(step, text="hi", arguments=None, **more):
    return json.dumps({"id": step, "action": "sendText", "with": {"text": text, **(arguments or {})}, **more})


def event(at, kind, data=IDS, **more):
    return {"at": at, "type": kind, "data": data, **more}


START = event("0s", "a.started")


@dataclass
class Played:
    record: Record
    seen: dict

    @property
    def actions(self):
        return [f"{action['step']}@{action['at']}" for action in self.seen["actions"]]

    @property
    def texts(self):
        return [action["with"]["text"] for action in self.seen["actions"]]

    @property
    def withdrawn(self):
        return [f"{item['step']}@{item['at']}" for item in self.seen["withdrawn"]]

    @property
    def refusals(self):
        return [item["reason"] for item in self.seen["notStarted"]]

    @property
    def instances(self):
        return self.seen["instances"]

    @property
    def ends(self):
        return [f"{each['status']}@{each['endedAt']}" for each in self.instances]

    @property
    def only(self):
        [instance] = self.instances
        return instance

    def lines(self, kind):
        return [line for line in self.record.timeline if line["kind"] == kind]


def case_of(flows, events=(START,), *, later=None, **test):
    """`flows` is a text, or texts by name. `later` are texts that only an item of `events` publishes."""
    flows = {"f": flows} if isinstance(flows, str) else flows
    written = {"flows": list(flows), "tests": [{"name": "a test", "events": list(events), **test}]}
    files = {**flows, **(later or {}), "t": json.dumps(written)}
    return read_cases("t", files.__getitem__, need_expectations=False)[0]


def play(flows, events=(START,), **test):
    case = case_of(flows, events, **test)
    record = case.play()
    return Played(record, observed(record, case.test.starts_at))


def stored(kind, at=0, data=IDS, **more):
    return Event(id=f"{kind}-{at}", type=kind, time=at, stored=at, position=at + 1, data=data, **more)


def machine_of(text, data=IDS):
    """A machine started at time 0, for what no test file can say."""
    definition = Definition(flow=load_flow(text, file="f", others={}))
    return Machine.start(definition, stored("a.started", 0, data), ref="ref", key=IDS, zone="UTC", now=0)
