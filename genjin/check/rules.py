"""Finds triggers and rules on built-in events that could never match."""

from collections.abc import Iterator

from genjin.check.builtin_events import FIELDS, lacking, misspelt_type
from genjin.jsondata import JsonObject
from genjin.language.outline import Outline, as_map, as_names
from genjin.language.problems import suggest
from genjin.language.schedule import SCHEDULED
from genjin.language.validation import Finding


def check_rules(outline: Outline) -> Iterator[Finding]:
    for place, rule in [(("trigger",), outline.trigger), *outline.rules(), *outline.goal()]:
        for kind in as_names(rule.get("on")):
            if meant := misspelt_type(kind):
                yield (*place, "on"), f"{kind} is almost the name of a built-in event", f"did you mean {meant}?"
    needed = {("trigger", "instanceKey"): as_names(outline.trigger.get("instanceKey"))}
    if exclusive := as_map(outline.data.get("exclusive")):
        needed["exclusive", "by"] = as_names(exclusive.get("by", "customerId"))
    starts = True
    for kind in as_names(outline.trigger.get("on")):
        for at, names in needed.items():
            for name in lacking(kind, names):
                starts = False
                yield at, f"{kind} carries no {name}, so it can never start the flow", suggest(name, FIELDS[kind])
    for place, rule in [*outline.rules(), *outline.goal()] if starts else ():
        for mistake in never_matches(rule, outline.trigger):
            yield (*place, "match" if rule.get("match") else "on"), *mistake


def check_schedule(outline: Outline) -> Iterator[Finding]:
    if "schedule" in outline.trigger and "batch" not in outline.data:
        message = "a scheduled flow must say whether its messages are batched, since each task costs an employee a tap"
        yield ("trigger", "schedule"), message, "add batch: true, or batch: false"
    if "schedule" not in outline.trigger and SCHEDULED in as_names(outline.trigger.get("on")):
        yield ("trigger", "on"), f"only a schedule raises {SCHEDULED}", "write schedule in place of on"


def never_matches(rule: JsonObject, trigger: JsonObject) -> Iterator[tuple[str, str | None]]:
    match, key = as_names(rule.get("match")), as_names(trigger.get("instanceKey"))
    for kind in as_names(rule.get("on")):
        for name in lacking(kind, match):
            yield f"the rule can never match, since {kind} carries no {name}", suggest(name, FIELDS[kind])
        if key and not match and lacking(kind, key) == key:
            shared = "customerId" if "customerId" in FIELDS[kind] else FIELDS[kind][0]
            message = f"the rule can never match, since {kind} carries no field of the key ({', '.join(key)})"
            yield message, f"add match: [{shared}], if the trigger carries it"
    starters = as_names(trigger.get("on"))
    for name in match:
        if starters and all(lacking(kind, [name]) for kind in starters):
            yield f"the rule can never match, since the trigger carries no {name}", suggest(name, FIELDS[starters[0]])
