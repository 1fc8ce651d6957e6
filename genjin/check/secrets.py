"""Finds secrets in a flow. A flow's text reaches Temporal's history, so they belong in the settings."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from genjin.actions.catalog import traits
from genjin.actions.http import METHODS_WITHOUT_BODY
from genjin.errors import ExpressionError
from genjin.expressions.inserts import split
from genjin.expressions.syntax import lexemes_of, parse
from genjin.jsondata import JsonObject
from genjin.language.outline import Outline, as_map, as_name, leaves
from genjin.language.problems import Place
from genjin.language.validation import Finding

_SECRET_NAME = re.compile(
    r"(authorization|cookie|token|secret|password|passwd|(api|access|secret|private|subscription|auth)key)$"
)
_ROBOT_KEY = re.compile(r"key=|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SCHEME_ALONE = re.compile(r"\s*(bearer|basic|token|\w+=)?\s*", re.IGNORECASE)
_NAME_WITH_A_VALUE = (
    # In JSON, in an XML element, and in an XML attribute or a form.
    re.compile(r'"([\w-]{1,60})"\s*:\s*"[^"]'),
    re.compile(r"<(?:\w{1,60}:)?([\w-]{1,60})(?:\s[^<>]{0,500})?(?<!/)>\s*(?:[^<\s]|<!\[CDATA\[[^\]])"),
    re.compile(r"""(?<![\w-])([\w-]{1,60})=["']?[^"'&\s]"""),
)
_EXPOSED = "a secret in a flow would reach Temporal's history"
_USE_A_CONNECTION = "put it in a connection in genjin.toml, and name that with connection"


def check_secrets(outline: Outline) -> Iterator[Finding]:
    context = as_map(outline.data.get("context"))
    for step in outline.of_kind("action"):
        given, place = as_map(step.data.get("with")), (*step.place, "with")
        if traits(str(step.data["action"])).http_call:
            for at, what in _in_request(given, context):
                yield (*place, *at), f"{_EXPOSED} ({what})", _USE_A_CONNECTION
        elif step.data["action"] == "notifyRobot" and _ROBOT_KEY.search(str(given.get("robot"))):
            yield (*place, "robot"), f"{_EXPOSED} (the robot's key)", "name it under robots in genjin.toml"


def _in_request(given: JsonObject, context: JsonObject) -> Iterator[tuple[Place, str]]:
    if given.get("credentials") is not None:
        yield ("credentials",), "credentials"
    for name, value in as_map(given.get("headers")).items():
        if _is_secret(name) and _fixed_text(value, context):
            yield ("headers", name), f"the header {name}"
    in_query = str(given.get("method", "GET")).upper() in METHODS_WITHOUT_BODY
    for at, value in leaves(as_map(given.get("params"))):
        if at and _is_secret(str(at[-1]), in_query=in_query) and _fixed_text(value, context):
            yield ("params", *at), f"the parameter {at[-1]}"
    for key in ("paramsRaw", "body"):
        for name in dict.fromkeys(filter(_is_secret, _names_with_values(given.get(key), context))):
            yield (key,), f"the parameter {name}"
    url = _fixed_text(given.get("url"), context)
    if re.match(r"\s*\w*:?//[^/?#]*@", url):
        yield ("url",), "the user and password in the url"
    for name in re.findall(r"[?&]([^=&?]+)=[^&#]", url):
        if _is_secret(unquote(name), in_query=True):
            yield ("url",), f"the url's parameter {name}"


def _names_with_values(value: Any, context: JsonObject) -> Iterator[str]:
    """The names to which a raw text gives a fixed value."""
    texts = [_fixed_text(value, context)]
    with suppress(ExpressionError):
        texts += [text for source in split(as_name(value) or "")[1::2] for text in literal_texts(source)]
    for text in texts:
        yield from (name for pattern in _NAME_WITH_A_VALUE for name in pattern.findall(text))


def literal_texts(source: str) -> list[str]:
    """The texts in an expression, without their quotes."""
    return [text[1:-1].replace('\\"', '"') for kind, text in lexemes_of(source) if kind == "text"]


def _is_secret(name: str, *, in_query: bool = False) -> bool:
    plain = re.sub(r"[-_]", "", name).lower()
    return bool(_SECRET_NAME.search(plain)) or (in_query and plain == "key")


def _fixed_text(value: Any, context: JsonObject) -> str:
    """The text that the flow itself puts in the value, directly or through its `context`. `Bearer` alone is none."""
    try:
        parts = split(as_name(value) or "")
        text = "".join(_fixed_insert(part, context) if number % 2 else part for number, part in enumerate(parts))
    except ExpressionError:
        return ""
    return "" if _SCHEME_ALONE.fullmatch(text) else text


def _fixed_insert(source: str, context: JsonObject) -> str:
    parsed = parse(source)
    if not parsed.paths:
        return source.strip("'\"")
    path = parsed.paths[0]
    return _fixed_text(context.get(str(path[1])), {}) if parsed.is_path and path[0] == "ctx" and path[1:] else ""
