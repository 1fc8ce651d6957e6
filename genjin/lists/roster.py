"""A list of people, read from CSV as spreadsheets save it."""

import csv
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, zip_longest

from genjin import limits
from genjin.customers.aliases import AliasRules
from genjin.errors import InvalidInput
from genjin.events import CUSTOMER, comparable
from genjin.jsondata import JsonObject, to_bytes
from genjin.lists.columns import Column
from genjin.lists.firsts import Firsts

_NO_ALIASES = AliasRules(names=())
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30
_MOST_PROBLEMS = 10
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ENCODINGS = "such as --encoding gb18030 (Chinese Excel), cp1251 (Russian Excel) or utf-16 (Unicode Text)"
_TOTALS = {"total", "totals", "grandtotal", "sum", "合计", "总计", "小计", "итого", "итог", "всего"}
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_FORCED_TEXT = re.compile(r'="(.*)"', re.DOTALL)
_PADDING = " \t\r\n\xa0\u2009\u202f\u3000\u200b\u200e\u200f\u202a\u202c\u202d\ufeff"


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    data: JsonObject


@dataclass(frozen=True, slots=True, kw_only=True)
class Roster:
    rows: Sequence[Row]
    """There is one row for each key, in the file's order."""
    repeats: list[tuple[int, int]]
    """Each line that was left out, with the earlier line that has its key."""
    columns: list[str]
    absent: list[str]
    """Fields that the flow reads, and for which the file has no column."""


class BadRows:
    """Gathers what is wrong with rows, so that one error can name several by their lines."""

    def __init__(self) -> None:
        self._problems: list[str] = []

    @contextmanager
    def at(self, line: int) -> Iterator[None]:
        try:
            yield
        except InvalidInput as error:
            is_one_too_many = len(self._problems) == _MOST_PROBLEMS
            self._problems.append(f"and more, from line {line}" if is_one_too_many else f"line {line}: {error}")
            if is_one_too_many:
                self.raise_if_any()

    def raise_if_any(self) -> None:
        if self._problems:
            raise InvalidInput("\n".join(self._problems))


def decode(raw: bytes, encoding: str) -> str:
    limits.require_within(len(raw), limits.FILE_BYTES, "the file")
    if raw.startswith(_WORKBOOKS):
        raise InvalidInput('this is a workbook, not CSV: in Excel, choose Save As and "CSV UTF-8"')
    try:
        return raw.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"line {line} is not {encoding} text: name the file's encoding, {_ENCODINGS}") from None
    except LookupError, ValueError:
        raise InvalidInput(f"{encoding!r} is not an encoding: name one {_ENCODINGS}") from None


def read_roster(
    text: str,
    columns: list[Column],
    *,
    aliases: AliasRules = _NO_ALIASES,
    other_column: Callable[[str], Column] = lambda title: Column(name=title),
    new_store: Callable[[], Firsts[Row]] = Firsts,
) -> Roster:
    """Return every row, or raise an error that names the bad ones by their line.

    A row may have one of the `aliases` in place of `customerId`. The caller finds out whose it is.
    """
    if "\0" in text:
        raise InvalidInput(f"the file has zero bytes in it: name its encoding, {_ENCODINGS}")
    named = {column.name for column in columns}
    columns = [*columns, *(Column(name=name, kind="text") for name in aliases.names if name not in named)]
    records, titles = _find_header(text, columns, aliases)
    header = _columns_by_title(titles, columns, other_column)
    used = sorted(column.name for column in header if column and (column.read or column.kind == "id"))
    key = [column.name for column in columns if column.key]
    needs_customer = any(column.name == CUSTOMER and column.required for column in columns)
    store, repeats, bad = new_store(), [], BadRows()
    for line, cells in records:
        if cells == titles:
            continue  # The header comes again where two exports were pasted together.
        with bad.at(line):
            row = Row(line, _read_row(cells, header))
            stand_in = _alias_in(row, aliases) if needs_customer and CUSTOMER not in row.data else None
            first = store.keep(tuple(comparable(name, row.data.get(name)) or stand_in for name in key), row)
            if first is not row:
                if differing := [
                    name for name in used if _compared(first, name, aliases) != _compared(row, name, aliases)
                ]:
                    raise InvalidInput(f"line {first.line} has the same {' and '.join(key)} but another {differing[0]}")
                repeats.append((line, first.line))
    bad.raise_if_any()
    if not (rows := store.in_order()):
        raise InvalidInput("the file has a header, but no row under it")
    present = [column.name for column in header if column]
    supplied = {*present, *([CUSTOMER] if set(present) & set(aliases.names) else [])}
    absent = [column.name for column in columns if column.read and column.name not in supplied]
    return Roster(rows=rows, repeats=repeats, columns=present, absent=absent)


def _alias_in(row: Row, aliases: AliasRules) -> tuple[str, str]:
    for name in aliases.names:
        if row.data.get(name) is not None:
            return name, aliases.spelling(name, row.data[name])
    raise InvalidInput(f"{CUSTOMER} is empty")


def _compared(row: Row, name: str, aliases: AliasRules) -> object:
    if name not in row.data:
        return ()
    value = row.data[name]
    return next(aliases.among({name: value}), None) or (comparable(name, value) if isinstance(value, str) else value)


def _records(text: str, separator: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the line on which it starts."""
    # `StringIO` would copy the text, at four bytes a character.
    lines = (found[0] for found in _LINE.finditer(text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(cleaned := [_clean(cell) for cell in cells]):
                yield line, cleaned
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InvalidInput(f"line {line}: a quotation mark is out of place, or a cell is huge ({error})") from None


def _clean(cell: str) -> str:
    cell = cell.strip(_PADDING)
    forced = _FORCED_TEXT.fullmatch(cell) if cell.startswith("=") else None
    return forced[1] if forced else cell.replace("\r\n", "\n")


def comparable_title(title: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", title).casefold()))


def _find_header(
    text: str, columns: list[Column], aliases: AliasRules
) -> tuple[Iterator[tuple[int, list[str]]], list[str]]:
    """The header is the first row that names every needed column; its separator is the file's."""
    needed = {column.name: [column.name] for column in columns if column.required}
    if CUSTOMER in needed:
        needed[CUSTOMER] += aliases.names
    start = text[: limits.MIB]
    candidates = [
        (line, separator, cells)
        for separator in _SEPARATORS
        for line, cells in islice(_records(start, separator, strict=False), _HEADER_WITHIN)
    ]
    if not candidates:
        raise InvalidInput("the file is empty")

    def missing_from(cells: list[str]) -> list[str]:
        titles = set(map(comparable_title, cells))
        return [name for name, any_of in needed.items() if titles.isdisjoint(map(comparable_title, any_of))]

    def fit(candidate: tuple[int, str, list[str]]) -> tuple[int, int, int]:
        line, _, cells = candidate
        return -len(missing_from(cells)), -line, len(cells)

    header_line, separator, titles = max(candidates, key=fit)
    if missing := [" or ".join(needed[name]) for name in missing_from(titles)]:
        seen = ", ".join(repr(title[:40]) for title in titles[:12])
        raise InvalidInput(
            f"the file needs a column named {' and one named '.join(missing)}: line {header_line} has {seen}"
        )
    return (record for record in _records(text, separator, strict=True) if record[0] > header_line), titles


def _columns_by_title(
    titles: list[str], columns: list[Column], other_column: Callable[[str], Column]
) -> list[Column | None]:
    exact = {column.name: column for column in columns}
    loose = {comparable_title(column.name): column for column in columns}
    header = [
        exact.get(title) or loose.get(comparable_title(title)) or (other_column(title) if title else None)
        for title in titles
    ]
    seen: dict[str, int] = {}
    for number, column in enumerate(header):
        if column and seen.setdefault(column.name, number) != number:
            raise InvalidInput(f"columns {seen[column.name] + 1} and {number + 1} are both named {column.name}")
    return header


def _read_row(cells: list[str], header: list[Column | None]) -> JsonObject:
    if any(cells[len(header) :]):
        raise InvalidInput(f"it has {len(cells)} cells, and the header has {len(header)}: is a separator unquoted?")
    if comparable_title(first := next(filter(None, cells))) in _TOTALS:
        raise InvalidInput(f"{first!r} starts a row of totals: delete it")
    data = {}
    for column, cell in zip_longest(header, cells):
        if column and cell:
            data[column.name] = column.value(cell)
        elif column and column.required and column.name != CUSTOMER:
            raise InvalidInput(f"{column.name} is empty")
    limits.require_within(len(to_bytes(data)), limits.EVENT_BYTES, "the row")
    return data
