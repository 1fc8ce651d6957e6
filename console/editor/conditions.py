"""Common conditions as rows of menus, and back. Whatever the menus cannot say stays an expression in a row."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from console.language import translatable
from genjin.errors import ExpressionError
from genjin.expressions.inserts import unwrap
from genjin.expressions.syntax import LEXEME

EXPRESSION = "expression"
"""The subject of a row whose value is a whole expression."""
TAGS, EMPLOYEES, ADDED_AT = "customer.tags", "customer.employees", "customer.addedAt"

SubjectKind = Literal["list", "time", "value"]
Blank = Literal["text", "number", "days", "none"]

_SUBJECT = r"(?:ctx|trigger|event|customer|employee)(?:\.[^\W\d]\w*|\['[^'\\]*'\]|\[[0-9]+\])+"
_BLANKS = {
    "text": r"""'(?:[^'\\]|\\['\\])*'|"[^"\\]*\"""",
    "number": r"(?:-?[0-9]+(?:\.[0-9]+)?)?",
    "days": r"[0-9]*",
    "none": "",
}


@dataclass(frozen=True)
class Comparison:
    name: str
    label: str
    subjects: SubjectKind
    blank: Blank
    form: str
    """The expression, in which S stands for the subject and V for the value."""
    guarded: bool = False
    """It fails on null, so `S != null &&` is written before it. A customer who lacks the value does not match."""

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        form = re.escape(self.form).replace(r"\ ", r"\s*")
        named = {"S": f"(?P<subject>{_SUBJECT})", "V": f"(?P<value>{_BLANKS[self.blank]})"}
        guard = rf"(?:(?P<guard>{_SUBJECT})\s*!=\s*null\s*&&\s*)?" if self.guarded else ""
        return re.compile(guard + re.sub("[SV]", lambda found: named[found[0]], form))


COMPARISONS = {
    each.name: each
    for each in (
        Comparison("has", translatable("include"), "list", "text", "V in S"),
        Comparison("lacks", translatable("do not include"), "list", "text", "!(V in S)"),
        Comparison("within", translatable("is within the last"), "time", "days", "time(S) >= now - span('Vd')", True),
        Comparison("before", translatable("is longer ago than"), "time", "days", "time(S) < now - span('Vd')", True),
        Comparison("ever", translatable("has happened"), "time", "none", "S != null"),
        Comparison("never", translatable("has never happened"), "time", "none", "S == null"),
        Comparison("is", translatable("is the text"), "value", "text", "S == V"),
        Comparison("isNot", translatable("is not the text"), "value", "text", "S != V"),
        Comparison("contains", translatable("contains the text"), "value", "text", "S.contains(V)", True),
        Comparison("matches", translatable("matches the pattern"), "value", "text", "S.matches(V)", True),
        Comparison("true", translatable("is yes"), "value", "none", "S == true"),
        Comparison("false", translatable("is no"), "value", "none", "S == false"),
        Comparison("notTrue", translatable("is no or missing"), "value", "none", "S != true"),
        Comparison("equals", translatable("equals the number"), "value", "number", "S == V"),
        Comparison("over", translatable("is more than"), "value", "number", "S > V", True),
        Comparison("atLeast", translatable("is at least"), "value", "number", "S >= V", True),
        Comparison("under", translatable("is less than"), "value", "number", "S < V", True),
        Comparison("atMost", translatable("is at most"), "value", "number", "S <= V", True),
        Comparison("present", translatable("has a value"), "value", "none", "S != null"),
        Comparison("missing", translatable("has no value"), "value", "none", "S == null"),
        Comparison("anniversary", translatable("has its anniversary today"), "value", "none", "anniversary(S)"),
    )
}


@dataclass(frozen=True, slots=True)
class Row:
    subject: str
    comparison: str = ""
    value: str = ""


@dataclass(frozen=True, slots=True)
class Condition:
    rows: tuple[Row, ...] = ()
    any_is_enough: bool = False


def kind_of_subject(subject: str) -> SubjectKind:
    if subject in (TAGS, EMPLOYEES):
        return "list"
    return "time" if subject == ADDED_AT or subject.startswith("customer.last[") else "value"


def read_condition(source: str) -> Condition:
    with suppress(ExpressionError):
        source = unwrap(source)
    if not (source := source.strip()):
        return Condition()
    if "\n" in source or "//" in source or len(_split(source, "?")) > 1:
        return Condition((_read_row(source) or Row(EXPRESSION, value=source),))
    if len(parts := _split(source, "||")) > 1:
        return Condition(tuple(_read_row(part) or Row(EXPRESSION, value=part) for part in parts), True)
    parts, rows = _split(source, "&&"), []
    while parts:
        with_guard = _read_row(" && ".join(parts[:2])) if len(parts) > 1 else None
        rows.append(with_guard or _read_row(parts[0]) or Row(EXPRESSION, value=parts[0]))
        del parts[: 2 if with_guard else 1]
    return Condition(tuple(rows))


def write_condition(condition: Condition) -> str:
    """A row with an empty blank is written all the same: leaving it out would let more customers through."""
    parts = [_write_row(row) for row in condition.rows]
    if len(parts) > 1:
        looser: Sequence[str] = ["?"] if condition.any_is_enough else ["?", "||"]
        parts = [f"({part})" if not part or any(_split(part, sign)[1:] for sign in looser) else part for part in parts]
    return (" || " if condition.any_is_enough else " && ").join(parts)


def _read_row(source: str) -> Row | None:
    for comparison in COMPARISONS.values():
        found = comparison.pattern.fullmatch(source)
        if not found or comparison.subjects != kind_of_subject(found["subject"]):
            continue
        if found.groupdict().get("guard") in (None, found["subject"]):
            value = found.groupdict().get("value", "")
            text = re.sub(r"\\(.)", r"\1", value[1:-1]) if comparison.blank == "text" else value
            return Row(found["subject"], comparison.name, text)
    return None


def _write_row(row: Row) -> str:
    if row.subject == EXPRESSION or row.comparison not in COMPARISONS:
        return row.value.strip()
    comparison, value = COMPARISONS[row.comparison], row.value.strip()
    if comparison.blank == "text":
        value = "'" + re.sub(r"(['\\])", r"\\\1", row.value) + "'"
    elif not re.fullmatch(_BLANKS[comparison.blank], value):
        value = ""
    written = re.sub("[SV]", lambda found: row.subject if found[0] == "S" else value, comparison.form).strip()
    return f"{row.subject} != null && {written}" if comparison.guarded else written


def _split(source: str, sign: str) -> list[str]:
    """At each such sign that is outside every bracket and text."""
    parts, depth, start = [], 0, 0
    for lexeme in LEXEME.finditer(source):
        depth += (lexeme[0] in ("(", "[", "{")) - (lexeme[0] in (")", "]", "}"))
        if depth == 0 and lexeme[0] == sign:
            parts.append(source[start : lexeme.start()].strip())
            start = lexeme.end()
    return [*parts, source[start:].strip()]
