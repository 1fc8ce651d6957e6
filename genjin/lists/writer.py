"""Writes CSV that a spreadsheet opens as it was meant: as UTF-8, and with text that stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from genjin.jsondata import to_text

BYTE_ORDER_MARK = "\ufeff"
"""A file starts with this. Without it, Excel reads the file in the computer's own encoding."""

ESCAPE = "'"

# A formula; digits, which would lose a zero or be rounded; and the words that stand for other values.
_NOT_READ_AS_TEXT = re.compile(
    r"'*([\t\r\n].*|\s*([-=+@＝＋－＠\[{].*|[\d.,]+(e[-+]?\d+)?|true|false|null))", re.DOTALL | re.IGNORECASE
)


def needs_escape(text: str) -> bool:
    return bool(_NOT_READ_AS_TEXT.fullmatch(text))


def as_cell(value: object) -> str:
    """Null is an empty cell, and a list or a map is JSON."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, str):
        return ESCAPE + value if needs_escape(value) else value
    return to_text(value)


def csv_lines(rows: Iterable[Sequence[object]]) -> str:
    """Any part of a file. Every cell is quoted, so that no choice of separator can split one and bare a formula."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(as_cell, row) for row in rows)
    return text.getvalue()
