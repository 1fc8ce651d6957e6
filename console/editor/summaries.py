"""A line or two about each part of a flow, for the outline. A part with mistakes is summed up as far as it can be."""

from collections.abc import Iterator
from typing import Any

from console.editor import labels
from console.editor.vocabulary import Vocabulary
from genjin.actions.catalog import traits
from genjin.jsondata import JsonObject
from genjin.language.outline import OutlineStep, as_map, as_name, as_names, maps_in

_ICONS = {
    **dict.fromkeys(("delay", "until", "waitFor"), "clock"),
    **dict.fromkeys(("switch", "split", "parallel", "call"), "flows"),
    **dict.fromkeys(("notifyEmployee", "notifyRobot", "askApproval", "handOver"), "employees"),
    **dict.fromkeys(("tag", "remark", "setCustomer", "getCustomer", "transferCustomer"), "customers"),
    "set": "edit",
}
_TELLING_ARGUMENTS = ("text", "title", "add", "remove", "remark", "url", "type", "model", "to")


def icon_of(kind: str) -> str:
    return "message" if traits(kind).customer_message else _ICONS.get(kind, "external")


def step_summary(words: Vocabulary, step: OutlineStep) -> str:
    own = step.data.get(step.kind or "")
    match step.kind:
        case "delay":
            return words.duration(own)
        case "until":
            return words.moment(own)
        case "waitFor":
            return words.listed(_events(words, case) for _, case in step.cases())
        case "set":
            return words.listed(as_map(own))
        case "call":
            return words.callable_flows().get(str(own), str(own or ""))
    arguments = as_map(step.data.get("with"))
    told = next((arguments[key] for key in _TELLING_ARGUMENTS if arguments.get(key)), None)
    return words.message(words.listed(as_names(told)))


def step_routes(words: Vocabulary, step: OutlineStep) -> Iterator[tuple[str, str]]:
    """Each jump that is written out: when it is taken, and where it leads."""
    _ = words.gettext
    for _place, case in step.cases():
        if as_name(case.get("next")):
            yield case_route(words, case)
    for key, label in (("next", _("Then")), ("onTimeout", _("On a timeout")), ("onError", _("On an error"))):
        if target := as_name(step.data.get(key)):
            yield label, words.target(target)


def case_route(words: Vocabulary, case: JsonObject) -> tuple[str, str]:
    tested = words.condition(case["when"]) if case.get("when") else words.gettext("Otherwise")
    return as_name(case.get("share")) or _events(words, case) or tested, words.target(str(case["next"]))


def settings_summary(words: Vocabulary, part: str) -> str:
    flow, _ = words.outline.data, words.gettext
    match part:
        case "trigger":
            return _trigger(words, words.outline.trigger) if words.outline.has_trigger else _("Another flow runs it")
        case "void":
            rules = [rule for _place, rule in maps_in(flow.get("void"), ())]
            return words.listed(_events(words, rule) or words.condition(rule.get("when", "")) for rule in rules)
        case "sending":
            window = as_map(flow.get("sendWindow"))
            times = [*as_names(window.get("hours")), *as_names(window.get("at"))]
            batched = _("Batched") if flow.get("batch") is True else ""
            return " · ".join(filter(None, [_days(words, window.get("days")), words.listed(times), batched]))
        case "goal":
            goal = as_map(flow.get("goal"))
            return " · ".join(filter(None, [_events(words, goal), words.duration(goal.get("within"))]))
        case "variables":
            return words.listed(as_map(flow.get("context")))
    return " · ".join([*as_names(flow.get("title")), *as_names(as_map(flow.get("exclusive")).get("group"))])


def _trigger(words: Vocabulary, trigger: JsonObject) -> str:
    if "schedule" not in trigger:
        return _events(words, trigger)
    schedule = as_map(trigger["schedule"])
    days = _days(words, schedule.get("days")) or words.gettext("Every day")
    when = as_name(schedule.get("once")) or f"{days} {as_name(schedule.get('at')) or ''}"
    return " · ".join(filter(None, [when, words.condition(trigger.get("audience") or "")]))


def _events(words: Vocabulary, rule: JsonObject) -> str:
    return words.listed(map(words.event, as_names(rule.get("on"))))


def _days(words: Vocabulary, days: Any) -> str:
    if days == "workdays":
        return words.gettext("Working days")
    return words.listed(words.label(labels.CHOICES["days"], day) for day in as_names(days))
