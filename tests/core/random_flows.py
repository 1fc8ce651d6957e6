"""Seeded flows that use every step kind, and seeded days in their customers' lives."""

import itertools
import json

from tests.core.playing import TRIGGER

KINDS = ("send", "send", "tell", "ask", "delay", "until", "waitFor", "waitFor", "set", "switch", "split")
CONDITIONS = ("ctx.n < 2", "ctx.n % 2 == 0", "ctx.n >= 0", "trigger.customerId == 'c1'")
DURATIONS = ("1s", "1m", "1h", "5h", "1d")
RESULTS = (
    {},
    {"confirmAfter": "never"},
    {"confirmAfter": "1h"},
    {"confirmAfter": "5h"},
    {"error": "retryable"},
    {"error": "retryable"},
    {"error": "permanent"},
    {"error": "unknown"},
)


class RandomFlows:
    def __init__(self, rng):
        self.rng = rng
        self.numbers = itertools.count()
        self.results = {}

    def texts(self):
        rng = self.rng
        sub = {"context": {"n": 0}, "steps": self.steps(3, KINDS)}
        main = {
            "context": {"n": 0},
            "listen": [{"on": "a.noted", "set": {"n": "${{ ctx.n + event.by }}"}}],
            "void": [{"on": "a.stopped"}, {"when": "ctx.n > 12"}],
            "steps": self.steps(6, (*KINDS, "parallel", "parallel", "call")),
        }
        if rng.random() < 0.3:
            main["sendWindow"] = {"hours": "12:00-14:00"}
        if rng.random() < 0.4:
            body = {"id": "body", "parallel": {"only": main["steps"]}}
            main["steps"] = [body, {"id": "again", "delay": "1d", "next": "body"}]
        lines = [f"trigger: {TRIGGER}", *(f"{key}: {json.dumps(value)}" for key, value in main.items())]
        return {"f": "\n".join(lines), "sub": json.dumps(sub)}

    def steps(self, most, kinds):
        ids = [f"s{next(self.numbers)}" for _ in range(self.rng.randint(1, most))]
        return [self.step(name, kinds, [*ids[at + 1 :], "end"]) for at, name in enumerate(ids)]

    def step(self, name, kinds, onward):
        """Every step can go to the one below, so that all are reachable, and jumps only forward."""
        rng, below = self.rng, onward[0]
        kind, duration, jump = rng.choice(kinds), rng.choice(DURATIONS), rng.choice(onward)
        step = {"id": name, **self.maybe(0.2, when=rng.choice(CONDITIONS))}
        timed = {"timeout": duration, **self.maybe(0.8, onTimeout=jump)}
        if kind in ("send", "tell", "ask"):
            self.results[name] = [*rng.choices(RESULTS, k=rng.randint(0, 2)), rng.choice(RESULTS[:4])]
            step |= self.maybe(0.7, onError=rng.choice(onward))
        match kind:
            case "send":
                waits = self.maybe(0.5, **timed, **{"await": "confirmed"})
                return step | {"action": "sendText", "with": {"text": "n ${{ ctx.n }}"}} | waits
            case "tell":
                return step | {"action": "notifyRobot", "with": {"text": "hi"}}
            case "ask":
                return step | {"action": "askApproval", "with": {"title": "ok?", "options": ["a"]}} | timed
            case "delay":
                return step | {"delay": duration}
            case "until":
                due = "startedAt + span(string(ctx.n + 1) + 'h')"
                return step | {"until": due, "late": duration, "onTimeout": jump}
            case "waitFor":
                cases = [{"on": "a.answered"}, {"on": "a.noted", "when": "event.by > 1", "next": rng.choice(onward)}]
                return step | {"waitFor": cases} | timed | self.maybe(0.4, since=rng.choice(["start", "step"]))
            case "set":
                return step | {"set": {"n": "${{ ctx.n + 1 }}"}}
            case "switch":
                return step | {"switch": [{"when": rng.choice(CONDITIONS), "next": jump}, {"next": below}]}
            case "split":
                return step | {"split": [{"share": "30%", "next": jump}, {"share": "70%", "next": below}]}
            case "parallel":
                inner = (*KINDS, "call", *(["parallel"] if rng.random() < 0.3 else []))
                branches = {branch: self.steps(3, inner) for branch in "ba"}
                return step | {"parallel": branches, "join": rng.choice(["all", "any"])}
        return step | {"call": "sub", "with": {"n": "${{ ctx.n }}"}} | self.maybe(0.5, onError=jump)

    def maybe(self, chance, **fields):
        return fields if self.rng.random() < chance else {}


def random_events(rng):
    events = [{"at": "0s", "id": "first", "type": "a.started", "data": {"employeeId": "li", "customerId": "c1"}}]
    for number in range(rng.randint(0, 25)):
        # Whole hours, so that events often fall on the very instant of a timer.
        hour = rng.choice([rng.randint(0, 6), rng.randint(0, 72)])
        kind = rng.choices(["started", "answered", "noted", "stopped", "outage"], [3, 4, 4, 1, 1])[0]
        ids = {"employeeId": "li", "customerId": rng.choice(["c1", "c1", "c2"])}
        if kind != "started" and rng.random() < 0.3:
            del ids[rng.choice(list(ids))]
        data = ids | ({"by": rng.randint(1, 2)} if rng.random() < 0.95 else {})
        happened = f"{max(0, hour - rng.choice([0, 0, 0, 2]))}h"
        item = {"id": f"e{number}", "type": f"a.{kind}", "data": data, "time": happened}
        events.append({"at": f"{hour}h"} | ({"outage": rng.choice(["3h", "2d"])} if kind == "outage" else item))
    return events
