"""Checks that the file has the keys and types of a flow, and can be stored."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from genjin.language.definition import Flow
from genjin.language.outline import Outline, OutlineStep, as_map, leaves
from genjin.language.problems import Place, Problem, closest
from genjin.language.validation import Finding, fields_of, locate
from genjin.language.yamlfile import Document
from genjin.steps.parallel import KINDS

_VALID_PARTS = {
    "trigger": {"on": "a.b", "instanceKey": "id", "reenter": "never"},
    "exclusive": {"group": "g"},
    "void": "never",
    "goal": {"on": "a.b", "within": "1d"},
    "steps": [{"id": "a", "delay": "1s"}],
}
_OTHER_WORDS = {"wait": "delay", "sleep": "delay", "if": "switch", "do": "action", "run": "action", "type": "action"}
_MOST_CORRECTED = 100


def read_shape(document: Document) -> tuple[Flow | None, list[Problem]]:
    """Misspelt keys are corrected in `document`, so that one typo neither hides other mistakes nor causes more."""
    problems = list(document.problems)
    for step in Outline(document.value).steps:
        if step.kind is None and step.data:
            problems.append(_correct_kind(document, step))
    try:
        return Flow.model_validate(document.value), problems
    except ValidationError as error:
        problems += _problems(document, error, document.value)
        for details in [each for each in error.errors() if each["type"] == "extra_forbidden"][:_MOST_CORRECTED]:
            place, known = locate(details["loc"], Flow, document.value)
            _rename(document, place, closest(str(place[-1]), known))
    # A model compares its fields only when each is valid, so it is run again with valid parts in place of the file's.
    whole = {key: part for key, part in _VALID_PARTS.items() if key == "steps" or document.value.get(key) is not None}
    for value in (document.value, whole | {"flow": document.value["flow"]}):
        try:
            Flow.model_validate(value)
        except ValidationError as error:
            problems += _problems(document, error, value)
    return None, problems


def _problems(document: Document, error: ValidationError, value: Any) -> list[Problem]:
    without_kind = [step for step in Outline(value).steps if step.kind is None and step.data]
    reported_lines = {document.line_of(step.place) for step in without_kind}
    return [
        problem
        for problem in document.problems_of(error, Flow, value)
        if not (problem.line in reported_lines and problem.message.startswith("a step needs"))
    ]


def _correct_kind(document: Document, step: OutlineStep) -> Problem:
    if len(kinds := [kind for kind in KINDS if kind in step.data]) > 1:
        return document.problem(step.place, f"a step cannot be both {' and '.join(kinds)}", "write a step for each")
    known_keys = {key for kind in KINDS.values() for key in fields_of(kind)}
    for key in step.data:
        if key not in known_keys and (kind := _OTHER_WORDS.get(key) or closest(key, KINDS)):
            _rename(document, (*step.place, key), kind)
            return document.problem((*step.place, key), f"{key} is not a kind of step", f"did you mean {kind}?")
    stray = next((key for key in step.data if key not in known_keys), None)
    message = f"{stray} is not a kind of step" if stray else "the step does not say what it does"
    return document.explained((*step.place, stray or "id"), message, f"add one of {', '.join(KINDS)}")


def _rename(document: Document, place: Place, meant: str | None) -> None:
    holder = document.value
    for part in place[:-1]:
        holder = holder[part]
    value = holder.pop(place[-1], None)
    if meant and meant not in holder:
        holder[meant] = value
        for at, _ in leaves(value, place):
            for length in range(len(place), len(at) + 1):
                document.lines[(*place[:-1], meant, *at[len(place) : length])] = document.line_of(at[:length])


def check_blanks(outline: Outline) -> Iterator[Finding]:
    """The model reads an empty value as absent. For these keys, that would let every customer through."""
    holders = [((), outline.data), (("trigger",), outline.trigger), *outline.rules(), *outline.goal()]
    holders += [holder for step in outline.steps for holder in [(step.place, step.data), *step.cases()]]
    for place, holder in holders:
        for key in ("when", "rollout", "sendWindow", "exclusive", "schedule", "audience"):
            if key in holder and holder[key] is None:
                yield (*place, key), f"{key} is empty", "give it a value, or leave it out"
    if as_map(outline.trigger.get("schedule")).get("days", "not given") is None:
        yield ("trigger", "schedule", "days"), "days is empty", "give it a value, or leave it out for every day"


def check_storable(outline: Outline) -> Iterator[Finding]:
    """MongoDB stores the definition, so it must have nothing that BSON refuses."""
    for place, value in leaves(outline.data):
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            yield place, "the number does not fit in 64 bits", "put quotes around it"
        if any("\0" in part for part in place if isinstance(part, str)):
            yield place, "a key holds a NUL character", "delete it"
    for place, name in [(("flow",), outline.name), *(((*step.place, "id"), step.id) for step in outline.steps)]:
        if "\0" in name:
            yield place, "a name holds a NUL character", "delete it"
