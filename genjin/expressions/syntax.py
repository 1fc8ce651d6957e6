"""Rewrites an expression before CEL compiles it, so that it means what the flow language promises.

Each fixed path, such as `ctx.order.total`, becomes a variable that is looked up in Python. Any other field or
index goes through `_field`, and every loop through `_ordered`. As a result, an absent field is null at any depth, only
the values that are read are converted, and no result depends on the order of a map.
"""

import functools
import re
import unicodedata
from dataclasses import dataclass

from genjin.errors import ExpressionError
from genjin.expressions.roots import DATA_ROOTS, EMPTY_RECORDS, ROOTS

# The CEL library ends a string at a NUL, so this noncharacter takes its place there.
NUL_STAND_IN = "\ufdd0"

Path = tuple[str | int, ...]
Lexeme = tuple[str, str]
"""A kind (`text`, `number`, `name` or `sign`), and the characters as they are written."""

LEXEME = re.compile(
    r"""(?P<space>\s+|//[^\n]*)
    |(?P<text>[bB]?[rR](?:"{3}.*?"{3}|'{3}.*?'{3}|"[^"\n]*"|'[^'\n]*')
        |[bB]?(?:"{3}(?:\\.|[^\\])*?"{3}|'{3}(?:\\.|[^\\])*?'{3}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'))
    |(?P<number>0x[0-9a-fA-F]+[uU]?|[0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]+)?[uU]?)
    |(?P<name>[^\W\d]\w*|`[^`\n]+`)
    |(?P<sign>[=!<>]=|&&|\|\||.)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:([xX]00|u0000|U00000000|000)|.)", re.DOTALL)
_PLAIN_TEXT = re.compile(r"""'[^'\\]*'|"[^"\\]*\"""")
LOOPS = ("map", "filter", "all", "exists", "exists_one")
ORDERINGS = ("<", "<=", ">", ">=")
_INSTEAD = {
    "and": "&&",
    "or": "||",
    "not": "!",
    "AND": "&&",
    "OR": "||",
    "=": "==",
    "&": "&&",
    "|": "||",
    "True": "true",
    "False": "false",
    "None": "null",
    "“": '"',
    "”": '"',
    "‘": "'",
    "’": "'",
    "。": ".",
}


@dataclass(frozen=True, slots=True)
class Parsed:
    cel: str
    """The rewritten source, in which `paths[n]` is the variable `_n`."""
    paths: tuple[Path, ...]
    names: tuple[str, ...]
    """Each path as a person writes it."""

    @property
    def is_path(self) -> bool:
        return self.cel == "_0" and self.paths[0][0] in DATA_ROOTS


def dotted(path: Path) -> str:
    steps = (f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{step!r}]" for step in path[1:])
    return f"{path[0]}{''.join(steps)}"


def lexemes_of(source: str) -> list[Lexeme]:
    return [(str(found.lastgroup), found[0]) for found in LEXEME.finditer(source) if found.lastgroup != "space"]


@functools.lru_cache(maxsize=8192)
def parse(source: str) -> Parsed:
    lexemes = lexemes_of(source)
    if not lexemes:
        raise ExpressionError("the expression is empty")
    count, at = len(lexemes), 0
    lexemes += [("end", "")] * 3
    written: list[str] = []
    paths: dict[Path, int] = {}
    closers: list[str] = []
    # For each open bracket, the name of the items if it is a loop's. Such a name hides the root `customer`.
    item_names: list[str | None] = []
    while at < count:
        (kind, text), following = lexemes[at], lexemes[at + 1]
        after_value = at > 0 and _ends_value(*lexemes[at - 1])
        if text == "(":
            item_names.append(following[1] if lexemes[at - 1][1] in LOOPS else None)
        elif text == ")" and item_names:
            item_names.pop()
        if text in ROOTS and text not in item_names:
            path, at = _read_path(lexemes, at)
            written.append(f"_{paths.setdefault(path, len(paths))}")
            continue
        if text == "." and following[0] == "name":
            written.append(_member(following[1], lexemes[at + 2][1] == "(", lexemes[at + 3][1]))
            at += 1
        elif text == "[":
            written.append("._field(" if after_value else "[")
            closers.append(")" if after_value else "]")
        elif text == "]" and closers:
            written.append(closers.pop())
        elif text == "anniversary" and following[1] == "(":
            # It reads the present, and whoever asks what an expression reads must see that.
            written.append(f"anniversary ( _{paths.setdefault(('now',), len(paths))} ,")
            item_names.append(None)
            at += 1
        elif text == "has" and following[1] == "(":
            raise ExpressionError("has() is not available, since an absent field reads as null: write x != null")
        else:
            written.append(_ordinary(kind, text))
        at += 1
    return Parsed(" ".join(written), tuple(paths), tuple(dotted(path) for path in paths))


def _ends_value(kind: str, text: str) -> bool:
    return text in (")", "]", "}") or (kind != "sign" and text != "in")


def _read_path(lexemes: list[Lexeme], at: int) -> tuple[Path, int]:
    path: list[str | int] = [lexemes[at][1]]
    at += 1
    while path[0] in DATA_ROOTS:
        (_, first), (kind, second), (_, third) = lexemes[at : at + 3]
        if first == "." and kind == "name" and third != "(":
            path.append(second.strip("`"))
            at += 2
        elif first == "[" and third == "]" and (second.isdecimal() or _PLAIN_TEXT.fullmatch(second)):
            path.append(int(second[:20]) if second.isdecimal() else second[1:-1])
            at += 3
        else:
            break
    return tuple(path), at


def _member(name: str, called: bool, first_argument: str) -> str:
    if not called:
        return f"._field({name.strip('`')!r})"
    if name not in LOOPS:
        return f".{name}"
    if first_argument in ROOTS and first_argument not in EMPTY_RECORDS:
        raise ExpressionError(f"{first_argument} cannot name the items of {name}(): write a name such as item")
    return f"._ordered().{name}"


def _ordinary(kind: str, text: str) -> str:
    if text in _INSTEAD:
        raise ExpressionError(f"{text} is not part of CEL: write {_INSTEAD[text]}")
    if kind == "sign" and (narrow := unicodedata.normalize("NFKC", text)) != text:
        raise ExpressionError(f"{text} is a full-width character: write {narrow}")
    if kind == "sign" and text in "'\"":
        raise ExpressionError(f"a {text} is never closed: write another at the end of the text")
    if kind == "name" and not text.isascii():
        raise ExpressionError(f"{text} is not a known name: write '{text}' for text, or ctx.{text} for a value")
    if kind == "text" and text[0] in "'\"":
        return _ESCAPE.sub(lambda found: NUL_STAND_IN if found[1] else found[0], text.replace("\0", NUL_STAND_IN))
    # With the type null, CEL would refuse `a ? 'b' : null`, whose two results must have one type.
    return "dyn(null)" if text == "null" else text
