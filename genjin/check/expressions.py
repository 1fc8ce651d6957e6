"""Checks that each condition and insert compiles, gives the right kind of value, and reads only names that exist."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from genjin.actions.catalog import traits
from genjin.check.builtin_events import misspelt_field
from genjin.check.stray_inserts import stray_inserts
from genjin.errors import ExpressionError
from genjin.expressions.analysis import Analyser
from genjin.expressions.inserts import OPENING, split, unwrap
from genjin.expressions.messages import type_in_words
from genjin.expressions.roots import EMPTY_RECORDS
from genjin.expressions.syntax import Path, dotted, parse
from genjin.language.outline import Outline, as_map, as_name, as_names, leaves
from genjin.language.problems import Place, split_advice, suggest
from genjin.language.validation import Finding

Purpose = Literal["condition", "time", "number", "value"]

_DATE_OR_CLOCK = re.compile(r"\d{4}[-/.年]\d{1,2}[-/.月]\d.*|\d{1,2}[:：]\d\d.*")


@dataclass(frozen=True, slots=True)
class _Site:
    """A place in a flow that may hold an expression."""

    place: Place
    value: Any
    purpose: Purpose
    events: list[str] | None = None
    """The types of the event that it can read. It is None outside a rule."""
    for_a_person: bool = False


def declared_names(outline: Outline) -> list[str]:
    names = list(as_map(outline.data.get("context")))
    for holder in [*(rule for _, rule in outline.rules()), *(step.data for step in outline.steps)]:
        names += [*as_map(holder.get("set")), *as_names(holder.get("saveAs"))]
        names += ["error"] if holder.get("onError") else []
    return list(dict.fromkeys(names))


def read_names(outline: Outline) -> set[str]:
    names = set()
    for site in _sites(outline):
        with suppress(ExpressionError):
            paths = (path for source in _sources(site) for path in parse(source).paths)
            names |= {str(path[1]) for path in paths if path[0] == "ctx" and len(path) > 1}
    return names


def check_expressions(outline: Outline, passed_in: Collection[str], analyser: Analyser) -> Iterator[Finding]:
    context = as_map(outline.data.get("context"))
    # Each name's rank in the order of first values: a caller's names, then those of `context`, then the rest.
    declared = dict.fromkeys(declared_names(outline), len(context))
    declared |= {name: number for number, name in enumerate(context)} | dict.fromkeys(passed_in, -1)
    for site in _sites(outline):
        if any(OPENING in part for part in site.place if isinstance(part, str)):
            yield site.place, "a key is never filled in", "write ${{ }} in values only"
        try:
            sources = _sources(site)
        except ExpressionError as error:
            yield site.place, *split_advice(str(error))
            continue
        if site.purpose == "value" and isinstance(site.value, str):
            for literal in split(site.value)[::2]:
                yield from ((site.place, *each) for each in stray_inserts(literal, for_a_person=site.for_a_person))
        for source in sources:
            if site.purpose == "time" and _DATE_OR_CLOCK.fullmatch(source):
                meant = f"time('{source}')" if len(source) > 7 and source[:4].isdigit() else f"at(now, 0, '{source}')"
                yield site.place, "until takes an expression", f"write {meant}"
                continue
            try:
                for path in parse(source).paths:
                    if mistake := _wrong_name(path, site, outline, declared):
                        yield site.place, *mistake
                _require_purpose(analyser.result_type(source), site.purpose)
            except ExpressionError as error:
                cause, fix = split_advice(str(error))
                yield site.place, f"`{' '.join(source.split())[:80]}`: {cause}", fix


def _sites(outline: Outline) -> Iterator[_Site]:
    def values(value: Any, place: Place, events: list[str] | None = None) -> Iterator[_Site]:
        return (_Site(at, leaf, "value", events) for at, leaf in leaves(value, place))

    yield _Site(("trigger", "when"), outline.trigger.get("when"), "condition", as_names(outline.trigger.get("on")))
    yield _Site(("trigger", "audience"), outline.trigger.get("audience"), "condition")
    for place, goal in outline.goal():
        yield _Site((*place, "when"), goal.get("when"), "condition", as_names(goal.get("on")))
        yield _Site((*place, "value"), goal.get("value"), "number", as_names(goal.get("on")))
    yield from values(outline.data.get("context"), ("context",))
    for place, rule in outline.rules():
        events = None if place[0] == "void" and rule.get("on") is None else as_names(rule.get("on"))
        yield _Site((*place, "when"), rule.get("when"), "condition", events)
        yield from values(rule.get("set"), (*place, "set"), events)
    for step in outline.steps:
        yield _Site((*step.place, "until"), step.data.get("until"), "time")
        for place, holder in [(step.place, step.data), *(step.cases() if step.kind == "switch" else ())]:
            yield _Site((*place, "when"), holder.get("when"), "condition")
        yield from values(step.data.get("set"), (*step.place, "set"))
        for place, leaf in leaves(step.data.get("with")):
            for_a_person = step.kind == "action" and _is_for_a_person(str(step.data["action"]), place)
            yield _Site((*step.place, "with", *place), leaf, "value", for_a_person=for_a_person)


def _is_for_a_person(action: str, argument: Place) -> bool:
    contract = traits(action)
    return contract.customer_message or contract.question or argument == ("text",)


def _sources(site: _Site) -> tuple[str, ...]:
    text = as_name(site.value)
    if not text:
        return ()
    return split(text)[1::2] if site.purpose == "value" else (unwrap(text),)


def _require_purpose(gives: str, purpose: Purpose) -> None:
    if purpose == "condition" and gives not in ("bool", "dyn"):
        raise ExpressionError(f"a condition gives true or false, not {type_in_words(gives)}: write a comparison")
    if purpose == "number" and gives not in ("int", "uint", "double", "dyn"):
        raise ExpressionError(f"a goal's value is a number, not {type_in_words(gives)}: write one such as event.amount")
    if purpose == "time" and gives not in ("timestamp", "string", "int", "double", "dyn"):
        raise ExpressionError(f"until needs a time, not {type_in_words(gives)}: write one such as now + span('3d')")


def _wrong_name(
    path: Path, site: _Site, outline: Outline, declared: Mapping[str, int]
) -> tuple[str, str | None] | None:
    root, name, shown = path[0], str(path[1]) if len(path) > 1 else None, dotted(path[:2])
    if site.place == ("trigger", "audience") and root in ("ctx", "event"):
        return f"{shown} is read in an audience, where there is no instance and no event", "read customer instead"
    if site.place[0] == "goal" and root in ("ctx", *EMPTY_RECORDS):
        return f"{shown} is read in the goal, which is judged apart from the instance", "read event or trigger instead"
    if root == "event" and site.events is None:
        return f"{shown} is read outside a rule, where there is no event", "read trigger, or keep it in ctx with set"
    if root == "ctx" and site.place[0] == "trigger":
        return f"{shown} is read before the instance exists", "read event instead"
    if name is None:
        return None
    if fields := EMPTY_RECORDS.get(str(root)):
        return None if name in fields else (f"{shown} is not a field of the {root}'s record", suggest(name, fields))
    if root != "ctx":
        types = site.events if root == "event" else as_names(outline.trigger.get("on"))
        meant = misspelt_field(name, types or [])
        return (f"{shown} is not a field of {' or '.join(types or [])}", f"did you mean {meant}?") if meant else None
    if name not in declared:
        return f"{shown} is not declared", suggest(name, declared, "declare it in context, set or saveAs")
    filling = str(site.place[1]) if site.place[0] == "context" and site.place[1:] else None
    if filling and filling in declared and 0 <= declared[filling] <= declared[name]:
        return f"{shown} has no value yet when context is filled in", "put it higher up in context"
    return None
