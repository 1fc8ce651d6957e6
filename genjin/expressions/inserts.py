"""Finds each `${{ }}` in a text."""

import functools

from genjin.errors import ExpressionError
from genjin.expressions.syntax import LEXEME

OPENING = "${{"


@functools.lru_cache(maxsize=8192)
def split(text: str) -> tuple[str, ...]:
    """The parts of the text. Literal text is at the even positions, and expressions are at the odd ones."""
    parts: list[str] = []
    at = 0
    while (opening := text.find(OPENING, at)) >= 0:
        start = opening + len(OPENING)
        closing = _closing(text, start)
        parts += [text[at:opening], text[start:closing].strip()]
        at = closing + 2
    return (*parts, text[at:])


def sole_insert(parts: tuple[str, ...]) -> str | None:
    """The expression, if the text is one insert and nothing else."""
    return parts[1] if len(parts) == 3 and not parts[0] and not parts[2] else None


def unwrap(source: str) -> str:
    """A condition may be written inside `${{ }}`, or bare."""
    inner = sole_insert(split(source.strip())) if source.lstrip().startswith(OPENING) else None
    if inner is None and OPENING in source and any(lexeme[0] == "$" for lexeme in LEXEME.finditer(source)):
        raise ExpressionError("this is an expression already: leave out the ${{ }} inside it")
    return source if inner is None else inner


def _closing(text: str, start: int) -> int:
    depth = 0
    for lexeme in LEXEME.finditer(text, start):
        if depth == 0 and text.startswith("}}", lexeme.start()):
            return lexeme.start()
        depth += (lexeme[0] == "{") - (lexeme[0] == "}")
    raise ExpressionError("a ${{ is never closed: write }} after the expression")
