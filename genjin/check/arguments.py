"""Checks that each action exists, and that its `with` fits its contract as far as is known before it runs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from genjin.actions.catalog import contracts
from genjin.actions.contract import FROM_TRIGGER, Contract
from genjin.actions.http import RequestUrl
from genjin.actions.internal import EMIT
from genjin.check.secrets import literal_texts
from genjin.errors import ExpressionError
from genjin.events import EVENT_TYPE
from genjin.expressions.inserts import OPENING, sole_insert, split
from genjin.expressions.syntax import lexemes_of, parse
from genjin.expressions.templates import require_fixed_host
from genjin.language.outline import Outline, OutlineStep, as_map, as_name
from genjin.language.problems import Place, split_advice, suggest
from genjin.language.validation import Finding, findings_of

# These problems remain whatever is inserted, since a text with an insert is still text, and is no shorter.
_TRUE_FOR_ANY_INSERT = re.compile(r"limit of|at most \d+ characters|should be a (list|map)")

_MARKUP = re.compile(r'[<{"]')
_ESCAPING = ("replace", "quote")
_INSTEAD_OF_AN_INSERT = {
    "paramsRaw": "write the fields under params",
    "body": "write the fields under params, or make the body one insert that escapes each value with replace()",
}


def flow_contracts() -> dict[str, Contract[Any]]:
    return {name: contract for name, contract in sorted(contracts().items()) if contract.in_flows}


def check_actions(outline: Outline) -> Iterator[Finding]:
    for step in outline.of_kind("action"):
        name, available = as_name(step.data["action"]), flow_contracts()
        if name is None:
            continue
        if name not in available:
            cause = "is for CRM jobs, and a flow cannot run it" if name in contracts() else "is not a known action"
            yield (*step.place, "action"), f"{name} {cause}", suggest(name, available)
            continue
        if step.data.get("await") == "confirmed" and (what := _unconfirmable(step, available[name])):
            yield (*step.place, "await"), f"{what} cannot be confirmed", "leave out await, or wait with waitFor"
        if isinstance(step.data.get("with", {}), dict):
            yield from _check_arguments(step, available[name])
        if available[name].http_call:
            yield from _check_url(step)
            yield from _check_raw_texts(step)
            yield from _check_pointless_arguments(step)
        elif name == EMIT.name:
            yield from _check_emitted_type(step)


def _unconfirmable(step: OutlineStep, contract: Contract[Any]) -> str | None:
    via = as_map(step.data.get("with")).get("via")
    if contract.name == "sendText" and via in ("kf", "gateway"):
        return f"sendText via {via}"
    return None if contract.confirmable else contract.name


def _check_arguments(step: OutlineStep, contract: Contract[Any]) -> Iterator[Finding]:
    inserts: dict[Place, bool] = {}
    given = contract.with_defaults(
        _without_inserts(step.data.get("with", {}), (), inserts), dict.fromkeys(FROM_TRIGGER, "x")
    )
    try:
        contract.arguments.model_validate(given)
    except ValidationError as error:
        for place, message, fix in findings_of(error, contract.arguments, given):
            if "not a known key" in message or not _depends_on_insert(place, message, inserts):
                yield (*step.place, "with", *place), f"{contract.name}: {message}", fix


def _without_inserts(value: Any, place: Place, inserts: dict[Place, bool]) -> Any:
    """The value with its inserts left out. `inserts` receives the place of each, and whether it is the whole value."""
    if isinstance(value, dict):
        return {key: _without_inserts(item, (*place, key), inserts) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_inserts(item, (*place, number), inserts) for number, item in enumerate(value)]
    if not isinstance(value, str) or OPENING not in value:
        return value
    try:
        parts = split(value)
    except ExpressionError:
        parts = ("", value, "")
    inserts[place] = sole_insert(parts) is not None
    fixed = "".join(parts[::2])
    return fixed if fixed.strip() else f"insert{len(inserts)}"


def _depends_on_insert(place: Place, message: str, inserts: dict[Place, bool]) -> bool:
    if place in inserts:
        return inserts[place] or not _TRUE_FOR_ANY_INSERT.search(message)
    below = [at for at in inserts if at[: len(place)] == place]
    return not _TRUE_FOR_ANY_INSERT.search(message) and any(
        isinstance(at[-1], int) or str(at[-1]) in message for at in below
    )


def _check_url(step: OutlineStep) -> Iterator[Finding]:
    given, place = as_map(step.data.get("with")), (*step.place, "with", "url")
    try:
        parts = split(str(given.get("url") or ""))
    except ExpressionError:
        return
    if sole_insert(parts) is not None:
        return
    try:
        if len(parts) > 1:
            require_fixed_host(parts[0])
    except ExpressionError as error:
        yield place, *split_advice(str(error))
    if parts[0] and not given.get("connection") and not re.match(r"\s*https?://", parts[0], re.IGNORECASE):
        yield place, "the url does not start with http:// or https://", "write it whole, or name a connection"


def _check_raw_texts(step: OutlineStep) -> Iterator[Finding]:
    for name, fix in _INSTEAD_OF_AN_INSERT.items():
        with suppress(ExpressionError):
            parts = split(as_name(as_map(step.data.get("with")).get(name)) or "")
            source = sole_insert(parts)
            if len(parts) > 1 and (source is None or _joins_values_to_markup(source)):
                message = f"a value inserted in the text of {name} could change its structure"
                yield (*step.place, "with", name), message, fix


def _joins_values_to_markup(source: str) -> bool:
    """This finds an expression that escapes nothing. It cannot tell whether one escapes enough."""
    words = {text for _, text in lexemes_of(source)}
    has_markup = any(_MARKUP.search(text) for text in literal_texts(source))
    return has_markup and bool(parse(source).paths and words & {"+", "format"}) and words.isdisjoint(_ESCAPING)


def _check_pointless_arguments(step: OutlineStep) -> Iterator[Finding]:
    given = as_map(step.data.get("with"))
    for name, depends_on in (("bodyType", "method"), ("expectType", "isFileResponse")):
        # If either is an insert, only running the step can tell.
        with suppress(ValidationError):
            pair = RequestUrl.model_validate({"url": "/"} | {key: given.get(key) for key in (name, depends_on)})
            if pair.pointless_argument:
                yield (*step.place, "with", name), *split_advice(pair.pointless_argument)


def _check_emitted_type(step: OutlineStep) -> Iterator[Finding]:
    given = as_map(step.data.get("with"))
    kind = as_name(given.get("type"))
    if kind and OPENING not in kind and not given.get("queue") and not EVENT_TYPE.fullmatch(kind):
        fix = "write a name with a dot in it, such as deal.won, or name a queue"
        yield (*step.place, "with", "type"), f"{kind} is not an event type", fix
