"""Printing. Users' text stays text: it is never markup, and cannot move the cursor or reorder the line."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

_CONTROLS_BUT_NEWLINE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """Replace each control character, except the line feed, with its JSON escape."""
    return _CONTROLS_BUT_NEWLINE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def one_line(value: object) -> str:
    """Format any value as a table's cell."""
    if value is None:
        return "-"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return inert(text).replace("\n", "\\n")


def say(text: str = "") -> None:
    print(inert(text), flush=True)


def note(text: str) -> None:
    """Print progress, a warning or a hint on standard error, so that it stays out of a pipe."""
    print(inert(text), file=sys.stderr, flush=True)


def print_error(message: str) -> None:
    note(f"Error: {message}")


def print_json(value: Any) -> None:
    """The value is plain JSON, and may have results from `engine/` in it."""
    is_utf8 = (sys.stdout.encoding or "").lower() == "utf-8"
    say(json.dumps(value, ensure_ascii=not is_utf8, indent=2, default=lambda result: result.to_json()))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, indent: str = "") -> None:
    """Print each row on one line, never cut or wrapped, so that an id can be copied and a row found with grep."""
    lines = [[one_line(value) for value in row] for row in ([headers] if headers else []) + list(rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = [cell + " " * (width - cell_len(cell)) for cell, width in zip(line[:-1], widths, strict=False)]
        print(indent + "  ".join([*padded, line[-1]]).rstrip())
    sys.stdout.flush()


def print_fields(fields: Mapping[str, object], *, indent: str = "") -> None:
    """Print each name beside its value, and leave out those that are None."""
    print_table((), [(name, value) for name, value in fields.items() if value is not None], indent=indent)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
