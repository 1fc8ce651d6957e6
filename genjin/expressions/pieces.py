"""Cuts an expression into pieces whose cost is known before they run.

The CEL library has no limit on memory or time, and its `map` and `filter` take memory by the square of their length. So
the library is given only pieces that have no loop, and in which no operation costs more than the size of its arguments.
Whatever else the expression does is handed back to Python, which counts the cost first:

    items.map(x, BODY)    becomes  items._loop(0), and BODY is a piece of its own
    text.replace(a, b)    becomes  text._method('replace', [a, b])
    a < b                 becomes  _function('<', [a, b]), since two texts may be numbers
    x._field(key)         becomes  _field_of('x', key), so that the whole of x is not converted
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from genjin.expressions import costs
from genjin.expressions.syntax import LOOPS, ORDERINGS, lexemes_of, parse

_RELATIONS = (*ORDERINGS, "==", "!=", "in")
_BELOW_RELATIONS = (",", "?", ":", "&&", "||")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_NEVER_GIVE_TEXT = ("size", "int", "uint", "double", "time", "at", "span", "timestamp", "duration")


@dataclass(frozen=True, slots=True, kw_only=True)
class Loop:
    kind: str
    item: str
    bodies: tuple[Piece, ...]
    """One, or the condition and the value of `map(x, condition, value)`."""


@dataclass(slots=True, kw_only=True)
class Piece:
    cel: str = ""
    cost: int = 0
    """That of its own text, each time that it runs."""
    reads: list[str] = field(default_factory=list)
    """The variables that the library reads, each as often as it is written."""
    loops: list[Loop] = field(default_factory=list)
    copies: int = 1
    """How many copies of a value the piece can make. It is nested 32 levels deep at most."""


@dataclass(frozen=True, slots=True)
class _Brackets:
    opening: str
    parts: list[str | _Brackets]


_Parts = Sequence[str | _Brackets]


@functools.lru_cache(maxsize=8192)
def cut(source: str) -> Piece:
    """The expression must have compiled already, so its brackets match and its loops are well formed."""
    parsed = parse(source)
    lexemes = (text for _, text in lexemes_of(parsed.cel))
    return _Cutter({f"_{number}": f"_{number}" for number in range(len(parsed.paths))}).piece(_nested(lexemes))


def _nested(lexemes: Iterator[str]) -> list[str | _Brackets]:
    parts: list[str | _Brackets] = []
    for text in lexemes:
        if text in _CLOSERS.values():
            break
        parts.append(_Brackets(text, _nested(lexemes)) if text in _CLOSERS else text)
    return parts


def _split(parts: _Parts, signs: Sequence[str]) -> list[tuple[str, _Parts]]:
    """Each run of parts between two of `signs`, with the sign before it."""
    runs: list[tuple[str, list[str | _Brackets]]] = [("", [])]
    for part in parts:
        if isinstance(part, str) and part in signs:
            runs.append((part, []))
        else:
            runs[-1][1].append(part)
    return list(runs)


def _may_be_text(operand: _Parts) -> bool:
    match operand:
        case [str(name), _Brackets("("), *_] if name in _NEVER_GIVE_TEXT:
            return False
        case [str(first), *_]:
            return first != "-" and not first[0].isdigit()
    return True


class _Cutter:
    def __init__(self, variables: dict[str, str], depth: int = 0) -> None:
        """`variables` gives each its name in the piece. An item is renamed, since a name such as `type` is taken."""
        self._variables = variables
        self._depth = depth
        self._piece = Piece()

    def piece(self, parts: _Parts) -> Piece:
        piece = self._piece
        piece.cel = self._expression(parts)
        lexemes = [text for _, text in lexemes_of(piece.cel)]
        piece.copies = min(1 + sum(text in costs.COPYING for text in lexemes), 32)
        piece.cost = len(lexemes) * costs.LEXEME + len(piece.cel.encode()) * piece.copies
        return piece

    def _expression(self, parts: _Parts) -> str:
        return "".join(f" {sign} {self._relation(run)}" for sign, run in _split(parts, _BELOW_RELATIONS))

    def _relation(self, parts: _Parts) -> str:
        (_, first), *others = _split(parts, _RELATIONS)
        left = self._operand(first)
        for sign, operand in others:
            if sign in ORDERINGS and _may_be_text(first) and _may_be_text(operand):
                left = f"_function('{sign}', [{left}, {self._operand(operand)}])"
            else:
                left = f"{left} {sign} {self._operand(operand)}"
        return left

    def _operand(self, parts: _Parts) -> str:
        written, at = [], 0
        while at < len(parts):
            text, used = self._start_of(parts[at : at + 6])
            written.append(text)
            at += used
        return " ".join(written)

    def _start_of(self, parts: _Parts) -> tuple[str, int]:
        """The first thing in `parts` rewritten, and how many parts it took."""
        match parts:
            case [".", "_ordered", _, ".", str(kind), _Brackets(parts=arguments)] if kind in LOOPS:
                return f"._loop({self._add_loop(kind, arguments)})", 6
            case [".", str(name), _Brackets(parts=arguments), *_] if name in costs.METHODS:
                return f"._method('{name}', [{self._expression(arguments)}])", 3
            case [".", str(name), *_]:
                return f".{name}", 2
            case ["matches", _Brackets("(", arguments), *_]:
                return f"_function('matches', [{self._expression(arguments)}])", 2
            case ["strings", ".", "quote", _Brackets(parts=arguments), *_]:
                return f"_function('quote', [{self._expression(arguments)}])", 4
            case [str(name), ".", "_field", _Brackets(parts=key), *_] if name in self._variables:
                return f"_field_of('{self._variables[name]}', {self._expression(key)})", 4
            case [_Brackets(opening, inside), *_]:
                return f"{opening}{self._expression(inside)}{_CLOSERS[opening]}", 1
            case [str(function), _Brackets("("), *_]:
                return function, 1
            case [str(name), *_] if name in self._variables:
                self._piece.reads.append(self._variables[name])
                return self._variables[name], 1
        return str(parts[0]), 1

    def _add_loop(self, kind: str, arguments: _Parts) -> int:
        (_, item_parts), *bodies = _split(arguments, [","])
        item = f"_item{self._depth}"
        variables = self._variables | {_name_in(item_parts): item}
        pieces = tuple(_Cutter(variables, self._depth + 1).piece(body) for _, body in bodies)
        self._piece.loops.append(Loop(kind=kind, item=item, bodies=pieces))
        return len(self._piece.loops) - 1


def _name_in(parts: _Parts) -> str:
    """CEL allows brackets around the name of a loop's item."""
    return parts[-1] if isinstance(parts[-1], str) else _name_in(parts[-1].parts)
