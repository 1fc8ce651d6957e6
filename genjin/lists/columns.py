"""The columns that a flow needs in a list. A cell is only text, so the flow's use of it decides what it means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from typing import Literal

from genjin import limits
from genjin.actions.contract import FROM_TRIGGER
from genjin.errors import InvalidInput
from genjin.expressions.inserts import sole_insert, split, unwrap
from genjin.expressions.syntax import Path, parse
from genjin.jsondata import parse_json
from genjin.language.definition import Definition, Flow
from genjin.language.outline import leaves
from genjin.lists.writer import ESCAPE, needs_escape
from genjin.times import parse_time

Kind = Literal["id", "text", "number", "ordered", "flag", "time", "any", "value"]
"""`ordered` is compared by `<` or `>` with a value that only the running flow knows, such as another cell.
`value` is a customer's attribute that no flow gives a kind to. It is as `any`, and may also be a list or a map.
"""
_Use = Kind | Literal["wording"]
"""`wording` is inserted into a text."""

_SPREADSHEET_FLAGS = {"true": True, "false": False, "истина": True, "ложь": False}
_FLAGS = (
    _SPREADSHEET_FLAGS
    | dict.fromkeys(("1", "yes", "y", "是", "да"), True)
    | dict.fromkeys(("0", "no", "n", "否", "нет"), False)
)
# Spreadsheets and exports put one of these before a cell that would otherwise be read as a formula or a number.
_ESCAPES = "'`"
_ESCAPED = re.compile(r"['`](?:[-=+@](?:.*[^'`])?|\d[\d\s.,:/年月日XxEe+-]*)", re.DOTALL)
_DATE_THAT_SORTS_AS_TEXT = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?)?")
_ROUNDED = re.compile(r"\d([.,]\d+)?[Ee]\+\d+")
# Excel drops digits, and writes a power of ten, from twelve digits up. A smaller power has lost nothing.
_SMALL_POWER = re.compile(r"\+(0?\d|10)$")
_DAY_NUMBER = re.compile(r"\d{1,5}([.,]\d+)?")
_FORMATTED = re.compile(r"\d+[.,]0+|\d{1,3}([, \xa0\u202f']\d{3})+([.,]0+)?|\d{1,3}(\.\d{3}){2,}")
_FORMULA_ERROR = re.compile(r"#(N/A|Н/Д|[A-ZА-Я/0]+[!?])|#{3,}")
_PLAIN_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,14})|-?(0|[1-9][0-9]{0,8})\.[0-9]{0,3}[1-9]")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[., '])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?")
_NUMBER = re.compile(r"[-+]?[0-9]{1,30}(\.[0-9]{1,30})?([Ee][-+]?[0-9]{1,2})?")
_LITERALS: dict[Kind, str] = {"text": "['\"]", "number": r"(?<![\w.])-?\d[\d.]*", "flag": r"\b(?:true|false)\b"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Column:
    name: str
    kind: Kind = "any"
    key: bool = False
    required: bool = False
    read: bool = False
    """Whether an expression in the flow reads it."""
    removable: bool = False
    """Whether its cells are merged into a customer's record, where `null` removes a value."""

    def value(self, cell: str) -> object:
        if self.removable and cell.casefold() == "null":
            return None
        if self.removable and self.kind in ("text", "value") and cell[0] == ESCAPE and needs_escape(cell[1:]):
            return cell[1:]
        cell = cell.lstrip(_ESCAPES) if self.kind == "id" or _ESCAPED.fullmatch(cell) else cell
        if self.kind == "id" or self.read:
            if _ROUNDED.fullmatch(cell) and not (self.kind in ("number", "ordered") and _SMALL_POWER.search(cell)):
                raise self._error(cell, "which Excel has rounded: format the column as Text, and fill it in again")
            if _FORMULA_ERROR.fullmatch(cell):
                raise self._error(cell, "which is a formula's error")
        match self.kind:
            case "id":
                return self._id(cell)
            case "ordered" if _DATE_THAT_SORTS_AS_TEXT.fullmatch(cell):
                return cell
            case "number" | "ordered":
                return self._number(cell)
            case "time":
                self._require_time(cell)
            case "flag" if cell.casefold() in _FLAGS:
                return _FLAGS[cell.casefold()]
            case "flag":
                raise self._error(cell, "and the flow needs TRUE or FALSE")
            case "value" if cell[0] + cell[-1] in ("[]", "{}"):
                with suppress(InvalidInput):
                    return parse_json(cell, self.name)
            # It is a number only if it would be written back the same, so that 007 and 12.50 stay so in a message.
            case "any" | "value" if number := _PLAIN_NUMBER.fullmatch(cell):
                return int(cell) if number[1] else float(cell)
            case "any" | "value":
                return _SPREADSHEET_FLAGS.get(cell.casefold(), cell)
        return cell

    def _id(self, cell: str) -> str:
        limits.require_within(len(cell.encode()), limits.ID_BYTES, self.name)
        if not cell:
            raise InvalidInput(f"{self.name} is empty")
        if _FORMATTED.fullmatch(cell):
            raise self._error(cell, "which is formatted as a number: format the column as Text")
        if not cell.isprintable() or (self.name in FROM_TRIGGER and re.search(r"[\s,;]", cell)):
            raise self._error(cell, "which is not one id")
        # A Chinese keyboard types full-width letters, which no WeCom id has.
        return unicodedata.normalize("NFKC", cell) if self.name in FROM_TRIGGER else cell

    def _require_time(self, cell: str) -> None:
        if _DAY_NUMBER.fullmatch(cell):
            raise self._error(cell, "which is Excel's number for a day: format the column as Date")
        try:
            parse_time(cell, UTC)
        except InvalidInput as error:
            raise InvalidInput(f"{self.name}: {error}") from None

    def _number(self, cell: str) -> int | float:
        text = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("’", "'")
        if _AMBIGUOUS.fullmatch(text):
            whole = re.sub("[.,]", "", text)
            raise self._error(cell, f"which has two readings: write {whole}, or {text.replace(',', '.')}0")
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped["mark"], "")
        if not _NUMBER.fullmatch(text := text.replace(",", ".")):
            raise self._error(cell, "and the flow needs a plain number")
        return int(text) if text.lstrip("+-").isdecimal() else float(text)

    def _error(self, cell: str, why: str) -> InvalidInput:
        return InvalidInput(f"{self.name} is {cell[:60]!r}, {why}")


def columns_of(definition: Definition) -> list[Column]:
    flow = definition.flow
    assert flow.trigger
    uses: defaultdict[str, set[_Use]] = defaultdict(set)
    for part, path, use in _uses(definition.flows.values()):
        if len(path) > 1 and (path[0] == "trigger" or (path[0] == "event" and part == "trigger")):
            uses[str(path[1])].add(use)
    needed = [*flow.trigger.instance_key, *([flow.exclusive.by] if flow.exclusive else []), *definition.void_fields]
    ids = [*needed, *FROM_TRIGGER, *(name for _, match in definition.listened for name in match)]
    return [
        Column(
            name=name,
            kind="id" if name in ids else _kind(uses[name]),
            key=name in flow.trigger.instance_key,
            # A null inside text fails the instance, and this flow never tests for one.
            required=name in needed or uses[name] == {"wording"},
            read=bool(uses[name]),
        )
        for name in dict.fromkeys([*ids, *uses])
    ]


def attribute_kinds(flows: Iterable[Flow]) -> dict[str, Kind]:
    """For each of the customer's attributes that the flows read."""
    uses: defaultdict[str, set[_Use]] = defaultdict(set)
    for _, path, use in _uses(flows):
        if path[:2] == ("customer", "attributes") and len(path) > 2:
            uses[str(path[2])].add(use if len(path) == 3 else "any")
    return {name: "value" if _kind(found) == "any" else _kind(found) for name, found in uses.items()}


def _kind(uses: set[_Use]) -> Kind:
    if "time" in uses:
        return "time"
    kinds = [kind for kind in _LITERALS if kind in uses]
    if "ordered" in uses and not kinds:
        return "ordered"
    return "text" if uses == {"wording"} else kinds[0] if len(kinds) == 1 else "any"


def _uses(flows: Iterable[Flow]) -> Iterator[tuple[str | int, Path, _Use]]:
    """Each path that is read, with the key of the flow under which it is, and what it is used as."""
    for place, value in (leaf for flow in flows for leaf in leaves(flow.to_json())):
        if not isinstance(value, str):
            continue
        filled = not {"with", "set", "context"}.isdisjoint(place)
        is_condition = place[-1] in ("when", "audience")
        parts = split(value) if filled else ("", unwrap(value), "") if is_condition or place[-1] == "until" else ()
        for parsed in map(parse, parts[1::2]):
            for number, path in enumerate(parsed.paths):
                if parsed.is_path and filled:
                    yield place[0], path, "any" if sole_insert(parts) else "wording"
                elif parsed.is_path and place[-1] == "until":
                    yield place[0], path, "time"
                else:
                    yield place[0], path, _compared_as(rf"\b_{number}\b", parsed.cel, is_condition=is_condition)


def _compared_as(variable: str, cel: str, *, is_condition: bool) -> Kind:
    if re.search(rf"\b((time|at|strftime)\s*\(|anniversary \( _\d+ ,)\s*{variable}\s*[,)]", cel):
        return "time"
    operator = r"\s*(?:[=!]=|[<>]=?|[-+*/%]|\bin\s*\[)\s*"
    for kind, literal in _LITERALS.items():
        if re.search(f"{variable}{operator}{literal}|{literal}{operator}{variable}", cel):
            return kind
    if re.search(rf"{variable}\s*\.\s*(startsWith|endsWith|contains|matches)\b", cel):
        return "text"
    if _is_beside(variable, "[-*/%]", cel) or re.search(rf"\b(double|int)\s*\(\s*{variable}\s*\)", cel):
        return "number"
    if _is_beside(variable, "[<>]=?", cel):
        return "ordered"
    alone = re.search(rf"(^|&&|\|\||!)\s*{variable}\s*($|&&|\|\|)", cel)
    return "flag" if alone and is_condition else "any"


def _is_beside(variable: str, operator: str, cel: str) -> bool:
    return bool(re.search(rf"{variable}\s*{operator}|{operator}\s*{variable}(?!\s*\.)", cel))
