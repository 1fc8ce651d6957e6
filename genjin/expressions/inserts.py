"""Finds each `${{ }}` in a text."""

import functools

from genjin.errors import ExpressionError
from genjin.expressions.syntax import TOKEN

OPENING = "${{"


@functools.lru_cache(maxsize=8192)
def split(text: str) -> tuple[str, ...]:
    """Literal text and expressions by turns, starting and ending with literal text."""
    parts: list[str] = []
    at = 0
    while (opening := text.find(OPENING, at)) >= 0:
        start = opening + len(OPENING)
        closing = _closing(text, start)
        parts += [text[at:opening], text[start:closing].strip()]
        at = closing + 2
    return (*parts, text[at:])


def sole_insert(parts: tuple[str, ...]) -> str | None:
    return parts[1] if len(parts) == 3 and not parts[0] and not parts[2] else None


def unwrap(source: str) -> str:
    """A condition may be written inside `${{ }}`, or bare."""
    inner = sole_insert(split(source.strip())) if source.lstrip().startswith(OPENING) else None
    if inner is None and OPENING in source and any(token[0] == "$" for token in TOKEN.finditer(source)):
        raise ExpressionError("this is an expression already: leave out the ${{ }} inside it")
    return source if inner is None else inner


def _closing(text: str, start: int) -> int:
    depth = 0
    for token in TOKEN.finditer(text, start):
        if depth == 0 and text.startswith("}}", token.start()):
            return token.start()
        depth += (token[0] == "{") - (token[0] == "}")
    raise ExpressionError("a ${{ is never closed: write }} after the expression")
