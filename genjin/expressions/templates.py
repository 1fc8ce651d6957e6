"""Fills in `${{ }}`. What is inserted stays data: it is never evaluated again, and never becomes a key."""

import re
from decimal import Decimal
from typing import Any
from urllib.parse import quote, unquote

from genjin.errors import ExpressionError
from genjin.expressions.evaluate import value_of
from genjin.expressions.evaluation import Evaluation, Scope, evaluate_replayably
from genjin.expressions.inserts import OPENING, sole_insert, split
from genjin.jsondata import to_text

_PAST_THE_HOST = re.compile(r"(?:[A-Za-z][\w+.-]*:)?//[^/?#]+[/?#]|(?!//)[^:/?#]*[/?#]")


def render(value: Any, scope: Scope, *, url: bool = False) -> Any:
    """A fresh copy of `value` with its inserts filled in. With `url`, they are percent-encoded."""
    return evaluate_replayably(scope, lambda evaluation: _rendered(value, evaluation, url=url))


def _rendered(value: Any, evaluation: Evaluation, *, url: bool) -> Any:
    if isinstance(value, dict):
        return {key: _rendered(item, evaluation, url=url) for key, item in value.items()}
    if isinstance(value, list):
        return [_rendered(item, evaluation, url=url) for item in value]
    if not isinstance(value, str) or OPENING not in value:
        return value
    parts = split(value)
    if (source := sole_insert(parts)) is not None:
        return value_of(source, evaluation)
    texts = [_as_text(part, evaluation) if number % 2 else part for number, part in enumerate(parts)]
    text = "".join(texts)
    if not url:
        return text
    encoded = _as_url(texts)
    evaluation.count_inserted(len(encoded) - len(text))
    return encoded


def require_fixed_host(before_first_insert: str) -> None:
    if not _PAST_THE_HOST.match(before_first_insert.lstrip()):
        raise ExpressionError(
            "an inserted value cannot be part of a URL's host: write the host and a / before it, "
            "or make the whole URL one insert"
        )


def _as_text(source: str, evaluation: Evaluation) -> str:
    value = value_of(source, evaluation)
    if value is None:
        raise ExpressionError(f"`{source}` is null, and cannot be put in text: write default(x, 'another text')")
    if isinstance(value, float):
        # Fifteen digits drop the binary noise of 99.0 * 0.9, which no customer should read.
        return str(int(value)) if value.is_integer() else format(Decimal(f"{value:.15g}"), "f")
    return value if isinstance(value, str) else to_text(value)


def _as_url(texts: list[str]) -> str:
    require_fixed_host(texts[0])
    # A NUL marks the start of each insert. No URL has one of its own, and an inserted one is encoded.
    marked = "".join(f"\0{quote(text, safe='')}" if number % 2 else text for number, text in enumerate(texts))
    for segment in re.split(r"[?#]", marked)[0].split("/"):
        if "\0" in segment and unquote(segment.replace("\0", "")) in ("", ".", ".."):
            raise ExpressionError("a value inserted in the URL's path is empty, . or .., and would name another path")
    return marked.replace("\0", "")
