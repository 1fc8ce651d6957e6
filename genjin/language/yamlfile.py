"""YAML text as plain JSON values, each with its line.

Values are built from the parser's events, because a loader would turn `2027-03-01`, `010` and `1.10` into
something that their author did not write. Here a scalar is a number only if the number reads back the same.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from genjin import limits
from genjin.language.problems import InvalidFile, Place, Problem
from genjin.language.validation import findings_of
from genjin.language.yamlhints import cut_by_comment, find_typo, misplaced_character, syntax_problems

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,999}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,20})\.(0|[0-9]*[1-9])")
_TEXT_TAG = "tag:yaml.org,2002:str"


@dataclass(slots=True, kw_only=True)
class Document:
    file: str
    source_lines: list[str]
    value: Any = None
    lines: dict[Place, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    """Mistakes that did not stop the reading, such as a repeated key."""

    def line_of(self, place: Place) -> int:
        """The line of `place`, or of the nearest thing that holds it."""
        while place and place not in self.lines:
            place = place[:-1]
        return self.lines.get(place, 1)

    def problem(self, place: Place, message: str, fix: str | None = None) -> Problem:
        return Problem(self.file, self.line_of(place), message, fix, place)

    def problems_of(
        self, error: ValidationError, model: type[BaseModel], value: Any, place: Place = ()
    ) -> list[Problem]:
        """Locate and reword the errors that `model` found in `value`, which stands at `place`."""
        return [self.explained((*place, *at), message, fix) for at, message, fix in findings_of(error, model, value)]

    def explained(self, place: Place, message: str, fix: str | None) -> Problem:
        """Like `problem`, but a typo on that line, such as a full-width colon, is named as the cause."""
        line = self.line_of(place)
        for number in (line, line + 1):
            text = self.source_lines[number - 1] if number <= len(self.source_lines) else ""
            if typo := find_typo(text):
                return Problem(self.file, number, *typo, place)
            if not text.rstrip().endswith(":"):
                break
        return Problem(self.file, line, message, fix, place)


def decode(raw: bytes, *, file: str) -> str:
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InvalidFile([Problem(file, line, "the file is not UTF-8 text", "save it as UTF-8")]) from None


def read_yaml(text: str, *, file: str, limit: int = limits.FLOW_BYTES) -> Document:
    """Raises `InvalidFile` if it cannot be read. `limit` bounds the text, and what its aliases expand to."""
    if len(text) > limit or len(text.encode(errors="replace")) > limit:
        raise InvalidFile([Problem(file, 1, f"the file is over the limit of {limits.describe_size(limit)}")])
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    document = Document(file=file, source_lines=text.split("\n"))
    try:
        _Builder(document, text, limit).read()
    except InvalidFile:
        raise
    # The parser raises built-in errors for a few mistakes, such as an escape past Unicode or an unknown %YAML version.
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        raise InvalidFile([*document.problems, *syntax_problems(error, text, file)]) from None
    return document


def read_model[ModelT: BaseModel](
    text: str, model: type[ModelT], *, file: str, limit: int = limits.FLOW_BYTES
) -> tuple[ModelT, Document]:
    """Read YAML into `model`, or raise `InvalidFile` with every problem."""
    document = read_yaml(text, file=file, limit=limit)
    return validate(document, model), document


def validate[ModelT: BaseModel](document: Document, model: type[ModelT]) -> ModelT:
    try:
        result = model.model_validate(document.value)
    except ValidationError as error:
        raise InvalidFile([*document.problems, *document.problems_of(error, model, document.value)]) from None
    if document.problems:
        raise InvalidFile(document.problems)
    return result


def _scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _WHOLE.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text) and (len(text) <= 16 or repr(float(text)) == text):
        return float(text)
    return text


class _Builder:
    def __init__(self, document: Document, text: str, limit: int) -> None:
        self.document = document
        self.text = text
        self.parsed: Iterator[Any] = YAML(typ="safe", pure=True).parse(text)
        self.limit = limit
        self.expanded_size = 0
        self.anchors: dict[str, Any] = {}

    def read(self) -> None:
        for event in self.parsed:
            if isinstance(event, events.DocumentStartEvent):
                first = next(self.parsed)
                if isinstance(first, events.ScalarEvent) and not first.value:
                    continue
                if self.document.value is not None:
                    self._refuse(_line(event), "a second YAML document starts here", "keep one in each file")
                self.document.value = self._value(first, ())
        if self.document.value is None:
            self._refuse(1, "the file is empty")

    def _value(self, event: Any, place: Place) -> Any:
        line = self.document.lines.setdefault(place, _line(event))
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self.anchors:
                self._refuse(
                    line, f"*{event.anchor} names no anchor above it", "put quotes around text that starts with *"
                )
            return self._copy(self.anchors[event.anchor], len(place), line)
        if event.tag not in (None, _TEXT_TAG):
            self._refuse(line, "YAML reads a value that starts with ! as a tag", "put quotes around the whole value")
        self._count_size(1, len(place), line)
        value: Any
        if isinstance(event, events.ScalarEvent):
            text = self._text(event)
            value = text if event.style or event.tag else _scalar(text)
            if isinstance(value, str) and not event.style:
                self._report_typo(event, cut_by_comment(self.text, event.end_mark.index))
        elif isinstance(event, events.SequenceStartEvent):
            value = self._list(event, place)
        else:
            value = self._map(place)
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def _list(self, start: Any, place: Place) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.parsed), events.SequenceEndEvent):
            items.append(self._value(event, (*place, len(items))))
            if start.flow_style and isinstance(event, events.ScalarEvent) and not event.style:
                self._report_typo(event, misplaced_character(event.value, key=False))
        return items

    def _map(self, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := next(self.parsed), events.MappingEndEvent):
            if not isinstance(event, events.ScalarEvent):
                self._refuse(
                    _line(event), "a key is a plain name", 'put quotes around text that has braces: "${{ x }}"'
                )
            key, at = self._text(event), (*place, event.value)
            if key in own:
                first = self.document.line_of(at)
                self._report_typo(event, (f"{key} is given twice, first on line {first}", "keep one of them"))
            self.document.lines.setdefault(at, _line(event))
            value = self._value(next(self.parsed), at)
            sources = value if isinstance(value, list) else [value]
            if key == "<<" and not event.style and all(isinstance(source, dict) for source in sources):
                for source in sources:
                    merged = source | merged
            elif event.style or not self._report_typo(event, misplaced_character(key, key=True)):
                own.setdefault(key, value)
        return merged | own

    def _text(self, event: Any) -> str:
        self._count_size(len(event.value), 0, _line(event))
        try:
            # JSON tools write an emoji as two escapes, which the parser leaves apart.
            return str(event.value.encode("utf-16", "surrogatepass").decode("utf-16"))
        except UnicodeDecodeError:
            self._refuse(_line(event), "the text holds half of a Unicode character", "write the character itself")

    def _copy(self, value: Any, depth: int, line: int) -> Any:
        self._count_size(1 + len(value) if isinstance(value, str) else 1, depth, line)
        if isinstance(value, dict):
            return {self._copy(key, depth, line): self._copy(item, depth + 1, line) for key, item in value.items()}
        return [self._copy(item, depth + 1, line) for item in value] if isinstance(value, list) else value

    def _count_size(self, size: int, depth: int, line: int) -> None:
        self.expanded_size += size
        if self.anchors and self.expanded_size > self.limit:
            self._refuse(
                line, f"with its aliases expanded, the file is over the limit of {limits.describe_size(self.limit)}"
            )
        if depth > limits.NESTING_DEPTH:
            self._refuse(line, f"the file is nested over the limit of {limits.NESTING_DEPTH} levels")

    def _report_typo(self, event: Any, typo: tuple[str, str] | None) -> bool:
        if typo:
            self.document.problems.append(Problem(self.document.file, _line(event), *typo))
        return typo is not None

    def _refuse(self, line: int, message: str, fix: str | None = None) -> NoReturn:
        raise InvalidFile([*self.document.problems, Problem(self.document.file, line, message, fix)])


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
