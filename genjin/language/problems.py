"""What is wrong with a file that someone wrote, where, and the likely fix."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from genjin.errors import InvalidInput

_MOST_COMPARED = 1000

Place = tuple[str | int, ...]
"""The keys and indexes that lead to a value, such as `("steps", 2, "when")`."""


@dataclass(frozen=True, slots=True)
class Problem:
    file: str
    line: int
    message: str
    fix: str | None = None
    place: Place = field(default=(), compare=False)
    """The value that is wrong, where that is known. A line may hold several."""

    def __str__(self) -> str:
        text = f"{self.file}:{self.line}: {self.message}" + (f": {self.fix}" if self.fix else "")
        return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


class InvalidFile(InvalidInput):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(dict.fromkeys(problems), key=lambda problem: (problem.file, problem.line))
        super().__init__("\n".join(map(str, self.problems)))


def split_advice(text: str) -> tuple[str, str | None]:
    """Split an error's message, which reads "cause: write this instead", into the cause and the fix."""
    for opening in (": write ", ": did you mean ", ": leave out ", ": give ", ": add "):
        cause, found, rest = text.partition(opening)
        if found:
            return cause, opening[2:] + rest
    return text, None


def closest(name: str, known: Iterable[str]) -> str | None:
    by_spelling = {_spelling(option): option for option in islice(known, _MOST_COMPARED)}
    found = difflib.get_close_matches(_spelling(name)[:100], by_spelling, 1, 0.7)
    return by_spelling[found[0]] if found else None


def suggest(name: str, known: Iterable[str], otherwise: str | None = None) -> str | None:
    """Offer the nearest name, or else `otherwise`, or else the choices."""
    options = list(known)
    if near := closest(name, options):
        return f"did you mean {near}?"
    return otherwise or (f"write one of {listed(options)}" if options else None)


def listed(names: Iterable[str], most: int = 20) -> str:
    options = list(names)
    return ", ".join(options[:most]) + (", ..." if len(options) > most else "")


def _spelling(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")
