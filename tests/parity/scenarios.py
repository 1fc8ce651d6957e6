"""Flows and events that the simulator and the real engine must treat alike.

A timer that should fire is a second or two long, and one that should not is an hour. Events are ten seconds apart on
the virtual clock, so each finds every instance at rest, however slow the machine is.
"""

import json
from dataclasses import dataclass, field

from tests.core.playing import IDS, START, event, flow

KEY = "instanceKey: [employeeId, customerId]"


@dataclass
class Scenario:
    flows: dict[str, str]
    events: list[dict]
    ends: list[str]
    """The status of each entry, so that a scenario cannot agree with itself by doing nothing."""
    statuses: dict[str, list[int]] = field(default_factory=dict)
    """What the webhook answers each attempt of a step. The default is 200."""


def post(step, value="-", **more):
    request = {"connection": "hook", "method": "POST", "url": f"/{step}", "params": {"value": value}}
    return json.dumps({"id": step, "action": "requestUrl", "with": request, **more})


def steps(*each, **more):
    return flow("\n".join(each), **more)


def rival(on, priority, *each):
    trigger = f"{{on: {on}, {KEY}, reenter: never}}"
    return steps(*each, trigger=trigger, exclusive=f"{{group: g, priority: {priority}}}")


def wait(step, timeout="1h", more=""):
    case = """{on: a.answered, set: {n: "${{ event.n }}"}}"""
    return f"{{id: {step}, waitFor: [{case}], timeout: {timeout}, {more}}}"


def answered(at, n, **more):
    return event(at, "a.answered", IDS | {"n": n}, **more)


def started(at, customer):
    return event(at, "a.started", IDS | {"customerId": customer})


LONG = "{id: long, delay: 1h}"
STOPPED = event("20s", "a.stopped", {"customerId": "c1"})

SCENARIOS = {
    "action, delay, set and switch in a loop": Scenario(
        {
            "f": steps(
                """{id: count, set: {z: "${{ ctx.z + 1 }}", a: "${{ ctx.z * 10 }}"}}""",
                post("report", "${{ ctx.a }}", saveAs="reply"),
                "{id: rest, delay: 1s}",
                "{id: again, switch: [{when: ctx.z < 2 && ctx.reply.body.ok, next: count}, {next: skipped}]}",
                post("skipped", when="ctx.z > 5"),
                context="{z: 0}",
            )
        },
        [START],
        ["completed"],
    ),
    "until follows ctx": Scenario(
        {
            "f": steps(
                "{id: due, until: now + span(ctx.gap), late: 1h}",
                post("after"),
                context="{gap: 1h}",
                listen="""[{on: a.moved, set: {gap: "${{ event.gap }}"}}]""",
            )
        },
        [START, event("10s", "a.moved", IDS | {"gap": "1s"})],
        ["completed"],
    ),
    "waitFor matches, times out and expires": Scenario(
        {
            "f": steps(
                wait("one"), post("got", "${{ ctx.n }}"), wait("two", "1s", "onTimeout: three"), wait("three", "1s")
            )
        },
        [START, answered("10s", 7)],
        ["expired"],
    ),
    "an answer that overtook its trigger counts": Scenario(
        {"f": steps(post("ask"), wait("answer"), post("got", "${{ ctx.n }}"))},
        [answered("10s", 7), event("20s", "a.started", time="5s")],
        ["completed"],
    ),
    "split": Scenario(
        {
            "f": steps(
                "{id: s, split: [{share: 50%, next: a}, {share: 50%, next: b}]}", post("a", next="end"), post("b")
            )
        },
        [started(f"{number}0s", f"c{number}") for number in range(1, 5)],
        ["completed"] * 4,
    ),
    "parallel joins all and any": Scenario(
        {
            "f": steps(
                f"{{id: both, parallel: {{z: [{post('z')}, {wait('answer')}], a: [{post('a')}]}}}}",
                f"{{id: either, join: any, parallel: {{a: [{LONG}, {post('never')}], b: [{{id: q, delay: 1s}}]}}}}",
                post("after", "${{ ctx.n }}"),
            )
        },
        [START, answered("10s", 3)],
        ["completed"],
    ),
    "call returns its context and its errors": Scenario(
        {
            "f": steps(
                "{id: first, call: sub, with: {word: hello}, saveAs: out}",
                "{id: second, call: sub, onError: sorry, next: end}",
                post("sorry", "${{ ctx.out.word }} ${{ ctx.error.kind }}"),
            ),
            "sub": steps(post("inner", "${{ ctx.word }}"), trigger=None, context="{word: none}"),
        },
        [START],
        ["completed"],
        statuses={"inner": [200, 404]},
    ),
    "retries succeed, and run out": Scenario(
        {"f": steps(post("flaky", retry={"delay": "300ms"}), post("down", retry={"attempts": 2, "delay": "300ms"}))},
        [START],
        ["failed"],
        statuses={"flaky": [503, 503, 200], "down": [503]},
    ),
    "one event voids a customer under every employee": Scenario(
        {"f": steps(post("hello"), LONG, post("never"))},
        [START, event("10s", "a.started", IDS | {"employeeId": "wang"}), STOPPED],
        ["voided", "voided"],
    ),
    "a void that overtook its trigger": Scenario(
        {"f": steps(post("never"))}, [STOPPED, event("30s", "a.started", time="10s")], ["voided"]
    ),
    "a void over ctx, and one between retries": Scenario(
        {
            "f": steps(LONG, context="{n: 0}", listen="[{on: a.stopped, set: {n: 1}}]", void="[{when: ctx.n > 0}]"),
            "g": steps(post("down", retry={"delay": "1h"})),
        },
        [START, STOPPED],
        ["voided", "voided"],
        statuses={"down": [503]},
    ),
    "a higher priority supersedes, and a lower one waits its turn": Scenario(
        {
            "low": rival("a.started", 1, post("low"), LONG),
            "high": rival("b.started", 5, post("high"), wait("answer")),
            "equal": rival("c.started", 5, post("equal")),
        },
        [START, event("10s", "b.started"), event("20s", "c.started"), answered("30s", 1), event("40s", "c.started")],
        ["superseded", "completed", "completed"],
    ),
    "of the flows that one event triggers, one starts": Scenario(
        {name: rival("a.started", priority, post(name)) for name, priority in (("a", 1), ("z", 5), ("m", 5))},
        [START],
        ["completed"],
    ),
    "re-entry, and triggers that start nothing": Scenario(
        {
            "again": steps(wait("answer"), trigger=f"{{on: a.started, {KEY}, reenter: afterEnd}}"),
            "once": steps(post("once"), trigger=f"{{on: a.started, {KEY}, reenter: never}}"),
            "picky": steps(post("picky"), trigger=f"{{on: a.started, {KEY}, reenter: never, when: event.vip == true}}"),
        },
        [
            START | {"id": "first"},
            event("10s", "a.started", id="first"),
            event("20s", "a.started"),
            answered("30s", 1),
            event("40s", "a.started", {"customerId": "c1"}),
            event("50s", "a.started"),
            answered("60s", 2),
        ],
        ["completed"] * 3,
    ),
    "a pause stops starts and holds actions": Scenario(
        {"f": steps(wait("answer"), post("after"))},
        [START, {"at": "10s", "pause": "f"}, answered("20s", 1), started("30s", "c2"), {"at": "40s", "resume": "f"}],
        ["completed"],
    ),
    "an emitted event starts another flow": Scenario(
        {
            "f": steps(f"{{id: e, action: emit, with: {{type: emitted.hello, data: {json.dumps(IDS)}}}}}"),
            "g": steps(post("heard"), trigger=f"{{on: emitted.hello, {KEY}, reenter: never}}"),
        },
        [START],
        ["completed", "completed"],
    ),
    "an expression that fails": Scenario({"f": steps(post("never", when="trigger.total > 5"))}, [START], ["failed"]),
}
