"""Rewords pydantic's errors for an author: one for each mistake, at its place, with the nearest known key."""

import re
import types
import typing
from collections import defaultdict
from typing import Annotated, Any, Union

from pydantic import BaseModel, Tag, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from genjin.language.problems import Place, closest, split_advice, suggest

Finding = tuple[Place, str, str | None]
"""A mistake: its place, what is wrong, and the likely fix."""

_MAP = "a map of names to values"
_KINDS = {
    "string_type": "text",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "list_type": "a list",
    "tuple_type": "a list",
    "dict_type": _MAP,
    "model_type": _MAP,
    "model_attributes_type": _MAP,
}


def fields_of(model: type[BaseModel]) -> dict[str, FieldInfo]:
    """The model's fields, by the names that people write."""
    if not model.__pydantic_complete__:
        model.model_rebuild()
    return {field.alias or name: field for name, field in model.model_fields.items()}


def locate(loc: Place, model: type[BaseModel], value: Any) -> tuple[Place, list[str]]:
    """The place in `value` that an error's `loc` means, and the keys that are allowed beside it."""
    place: list[str | int] = []
    known: list[str] = []
    options: list[tuple[Any, str | None]] = [(model, None)]
    for part in loc:
        if len(options) > 1:
            # Inside a union, pydantic first names the member that it tried.
            named = [kind for kind, tag in options if part in (tag, getattr(kind, "__name__", None))]
            alike = [kind for kind, _ in options if re.search(rf"\b{getattr(kind, '__name__', '-')}\b", str(part))]
            options = [((named or alike or [Any])[0], None)]
            continue
        kind = options[0][0] if options else Any
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            fields = fields_of(kind)
            known, options = list(fields), _members(fields[part].annotation) if part in fields else []
        else:
            known, options = [], _members(typing.get_args(kind)[-1]) if typing.get_args(kind) else []
        if isinstance(value, dict) and isinstance(part, str):
            place.append(part)
            value = value.get(part)
        elif isinstance(value, list) and isinstance(part, int) and part < len(value):
            place.append(part)
            value = value[part]
    return tuple(place), known


def _members(annotation: Any, tag: str | None = None) -> list[tuple[Any, str | None]]:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _members(arguments[0], next((extra.tag for extra in arguments if isinstance(extra, Tag)), tag))
    if origin in (Union, types.UnionType):
        return [member for argument in arguments for member in _members(argument)]
    return [] if annotation is type(None) else [(annotation, tag)]


def findings_of(error: ValidationError, model: type[BaseModel], value: Any) -> list[Finding]:
    by_place: dict[Place, list[ErrorDetails]] = defaultdict(list)
    known_at: dict[Place, list[str]] = {}
    for details in error.errors(include_url=False):
        place, known_at[place] = locate(details["loc"], model, value)
        by_place[place].append(details)
    holders = {place[:length] for place in by_place for length in range(len(place))}
    misspelt = {
        (*place[:-1], closest(str(place[-1]), known_at[place]))
        for place, found in by_place.items()
        if found[0]["type"] == "extra_forbidden"
    }
    findings = []
    for place, found in by_place.items():
        specific = [details for details in found if details["type"] not in (*_KINDS, "literal_error")]
        if specific and not (specific[0]["type"] == "missing" and place in misspelt):
            findings.append(_specific(place, specific[0], known_at[place]))
        # If one member of a union failed deeper inside the value, the other members' errors are noise.
        elif not specific and place not in holders:
            findings.append(_wrong_kind(place, found))
    return findings


def _subject(place: Place) -> str:
    names = [part for part in place if isinstance(part, str)]
    if not names:
        return "this"
    return names[-1] if isinstance(place[-1], str) else f"an item of {names[-1]}"


def _specific(place: Place, details: ErrorDetails, known: list[str]) -> Finding:
    subject = _subject(place)
    if details["type"] == "missing":
        return place, f"{subject} is missing", f"add {subject}"
    if details["type"] == "extra_forbidden":
        cut = "if it is part of a text with a comma, put quotes around the text" if details["input"] is None else None
        return place, f"{subject} is not a known key here", suggest(subject, known, cut)
    if details["type"] in ("too_short", "string_too_short") and not details["input"]:
        return place, f"{subject} is empty", None
    cause, fix = split_advice(details["msg"].removeprefix("Value error, "))
    cause = re.sub(r"^(Input|String|List|Value|Dictionary) should", f"{subject} should", cause)
    cause = f"{subject} {cause}" if cause.startswith("is ") else cause
    named = subject in cause or not place or isinstance(place[-1], int)
    return place, cause if named else f"{subject}: {cause}", fix


def _wrong_kind(place: Place, found: list[ErrorDetails]) -> Finding:
    given = found[0]["input"]
    choices = [word for details in found for word in re.findall(r"'([^']*)'", _expected(details))]
    kinds = dict.fromkeys([*choices, *(_KINDS[details["type"]] for details in found if details["type"] in _KINDS)])
    *others, last = kinds or [_expected(found[0])]
    message = f"{_subject(place)} should be {', '.join(others)}{' or ' if others else ''}{last}"
    if given is None:
        return place, f"{message}, but is empty", None
    if isinstance(given, str) and (near := closest(given, choices)):
        return place, message, f"did you mean {near}?"
    if "text" in kinds and isinstance(given, bool):
        return place, message, "put quotes around it"
    return place, message, "start each item with a dash and a space" if "a list" in kinds else None


def _expected(details: ErrorDetails) -> str:
    return str(details.get("ctx", {}).get("expected", ""))
