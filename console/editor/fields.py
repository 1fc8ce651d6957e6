"""The kinds of field in a form: how each shows a value, and how it reads one back.

All inputs of a field share its name, so the browser sends a list of texts for it. The first names the widget that was
shown. A field that the person left alone keeps its value exactly as it was written.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from console.editor.conditions import Condition, Row, read_condition, write_condition
from genjin.durations import DAY, HOUR, MINUTE, SECOND, parse_duration
from genjin.errors import InvalidInput
from genjin.jsondata import parse_json
from genjin.language.outline import as_map, as_name, as_names
from genjin.language.problems import Place

Submitted = Mapping[str, Sequence[str]]
ABSENT: Any = object()
"""The value of a key that the file does not have. That differs from null."""

UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND}


@dataclass(frozen=True, kw_only=True)
class Shown:
    """A field with its value, ready for a template."""

    field: Field
    name: str
    place: Place
    has_value: bool
    texts: Sequence[str] = ()
    children: Sequence[Shown] = ()

    @property
    def is_open(self) -> bool:
        return isinstance(self.field, Group) and self.field.is_open

    @property
    def members(self) -> list[Shown]:
        """The children, with the children of each open group in its place."""
        return [member for child in self.children for member in (child.children if child.is_open else [child])]

    @property
    def advanced(self) -> list[Shown]:
        """The members that are folded away, the group's own first."""
        return sorted((each for each in self.members if each.field.advanced), key=lambda each: len(each.place))

    def walk(self) -> Iterator[Shown]:
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True, kw_only=True)
class Field:
    """This one takes any value: as text, or else as JSON. It stands in for a field whose value has an unusual form."""

    widget: str = "any"
    key: str = ""
    label: str = ""
    hint: str = ""
    placeholder: str = ""
    required: bool = False
    advanced: bool = False
    options: Mapping[str, str] = field(default_factory=dict)
    """What a menu offers: each value with its label."""
    when_blank: Any = ABSENT

    def fits(self, value: Any) -> bool:
        return True

    def to_texts(self, value: Any) -> list[str]:
        return ["" if value is ABSENT else _any_to_text(value)]

    def from_texts(self, texts: Sequence[str]) -> Any:
        return _any_from_text(texts[0]) if texts and texts[0].strip() else ABSENT

    def show(self, name: str, place: Place, value: Any) -> Shown:
        shown = self if value is ABSENT or self.fits(value) else self._stand_in()
        return Shown(
            field=shown,
            name=name,
            place=place,
            has_value=value is not ABSENT,
            texts=shown.to_texts(value),
            children=shown.show_children(name, place, value),
        )

    def show_children(self, name: str, place: Place, value: Any) -> list[Shown]:
        return []

    def read(self, form: Submitted, name: str, old: Any) -> Any:
        if not form.get(name):
            return old
        shown = self if form[name][0] == self.widget else self._stand_in()
        new = shown.read_own(form, name, old)
        return self.when_blank if new is ABSENT and old is not ABSENT else new

    def read_own(self, form: Submitted, name: str, old: Any) -> Any:
        new = self._from_typed(form[name][1:])
        is_untouched = (old is ABSENT or self.fits(old)) and repr(new) == repr(self._from_typed(self.to_texts(old)))
        return old if is_untouched else new

    def _from_typed(self, texts: Sequence[str]) -> Any:
        return self.from_texts([re.sub(r"\r\n?", "\n", text) for text in texts])

    def _stand_in(self) -> Field:
        return Field(key=self.key, label=self.label, hint=self.hint, required=self.required, advanced=self.advanced)


def _any_to_text(value: Any) -> str:
    is_plain = isinstance(value, str) and value.strip() and "\n" not in value and _any_from_text(value) == value
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def _any_from_text(text: str) -> Any:
    with suppress(InvalidInput):
        value = parse_json(text, "the value")
        # As in a file, 9.90 and 1e3 are text: a number would be written back in another way.
        if not isinstance(value, int | float) or json.dumps(value) == text.strip():
            return value
    return text


def _is_one_line(value: Any) -> bool:
    return (text := as_name(value)) is not None and not re.search("[\r\n]", text)


@dataclass(frozen=True, kw_only=True)
class Text(Field):
    """Also a menu of `options`. The widget `pick` is a menu that allows another value too."""

    widget: str = "text"

    def fits(self, value: Any) -> bool:
        return _is_one_line(value)

    def to_texts(self, value: Any) -> list[str]:
        return [as_name(value) or ""]

    def from_texts(self, texts: Sequence[str]) -> Any:
        return "".join(texts).strip() or ABSENT


@dataclass(frozen=True, kw_only=True)
class Message(Text):
    widget: str = "message"
    most_bytes: int | None = None

    def fits(self, value: Any) -> bool:
        return as_name(value) is not None


@dataclass(frozen=True, kw_only=True)
class Clock(Text):
    """The browser's own picker of a `time` or a `datetime-local`."""

    widget: str = "time"

    def fits(self, value: Any) -> bool:
        date = r"\d{4}-\d\d-\d\d " if self.widget == "datetime-local" else ""
        return isinstance(value, str) and bool(re.fullmatch(date + r"([01]\d|2[0-3]):[0-5]\d", value))

    def to_texts(self, value: Any) -> list[str]:
        return [(as_name(value) or "").replace(" ", "T")]

    def from_texts(self, texts: Sequence[str]) -> Any:
        return "".join(texts).replace("T", " ") or ABSENT


@dataclass(frozen=True, kw_only=True)
class Number(Field):
    widget: str = "number"

    def fits(self, value: Any) -> bool:
        return type(value) in (int, float)


@dataclass(frozen=True, kw_only=True)
class Share(Text):
    widget: str = "share"

    def fits(self, value: Any) -> bool:
        return isinstance(value, str) and bool(re.fullmatch(r"[0-9]+(\.[0-9]+)?%", value))

    def to_texts(self, value: Any) -> list[str]:
        return [(as_name(value) or "").removesuffix("%")]

    def from_texts(self, texts: Sequence[str]) -> Any:
        return f"{texts[0]}%" if texts and texts[0] else ABSENT


@dataclass(frozen=True, kw_only=True)
class Checkbox(Field):
    widget: str = "checkbox"
    default: bool = False

    def fits(self, value: Any) -> bool:
        return isinstance(value, bool)

    def to_texts(self, value: Any) -> list[str]:
        return ["on"] if (self.default if value is ABSENT else value) else []

    def from_texts(self, texts: Sequence[str]) -> Any:
        return bool(texts)


def in_one_unit(duration: Any) -> tuple[str, str] | None:
    """A number and the largest unit in which it is whole, such as 36 and h for 1d12h."""
    with suppress(InvalidInput):
        length = parse_duration(duration if isinstance(duration, str) else "")
        return next(((str(length // size), unit) for unit, size in UNITS.items() if length % size == 0), None)
    return None


@dataclass(frozen=True, kw_only=True)
class Duration(Field):
    widget: str = "duration"
    default: str = ""

    @property
    def placeholder_number(self) -> str:
        return (in_one_unit(self.default) or [""])[0]

    def fits(self, value: Any) -> bool:
        return value == "" or in_one_unit(value) is not None

    def to_texts(self, value: Any) -> list[str]:
        return list(in_one_unit(value) or ("", (in_one_unit(self.default) or ("", "d"))[1]))

    def from_texts(self, texts: Sequence[str]) -> Any:
        return "".join(texts) if texts and texts[0] else ABSENT


@dataclass(frozen=True, kw_only=True)
class Reentry(Duration):
    """One of the `options`, of which the empty one stands for a duration."""

    widget: str = "reentry"

    def fits(self, value: Any) -> bool:
        return value in list(self.options) or super().fits(value)

    def to_texts(self, value: Any) -> list[str]:
        return [value if value in list(self.options) else "", *super().to_texts(value)]

    def from_texts(self, texts: Sequence[str]) -> Any:
        return texts[0] if texts and texts[0] else super().from_texts(texts[1:])


def time_after_start(expression: Any) -> tuple[str, str] | None:
    """The days and the time of day in `at(startedAt, 2, '10:00')`."""
    found = re.fullmatch(r"at\(startedAt, ?([0-9]+), ?'((?:[01][0-9]|2[0-3]):[0-5][0-9])'\)", str(expression))
    return (found[1], found[2]) if found else None


@dataclass(frozen=True, kw_only=True)
class Moment(Text):
    """Its texts are `afterStart` or `expression`, the days, the time of day, and the expression."""

    widget: str = "moment"

    def to_texts(self, value: Any) -> list[str]:
        found = time_after_start(value)
        return ["afterStart" if found else "expression", *(found or ("1", "10:00")), as_name(value) or ""]

    def from_texts(self, texts: Sequence[str]) -> Any:
        if len(texts) == 4 and texts[0] == "afterStart":
            return f"at(startedAt, {texts[1]}, '{texts[2]}')"
        return super().from_texts(texts[3:])


@dataclass(frozen=True, kw_only=True)
class Days(Field):
    widget: str = "days"

    def fits(self, value: Any) -> bool:
        return value == "workdays" or (isinstance(value, list) and all(day in list(self.options) for day in value))

    def to_texts(self, value: Any) -> list[str]:
        if isinstance(value, list):
            return ["chosen", *(day for day in self.options if day in value)]
        return ["" if value is ABSENT else value]

    def from_texts(self, texts: Sequence[str]) -> Any:
        return list(texts[1:]) if texts and texts[0] == "chosen" else "".join(texts[:1]) or ABSENT


@dataclass(frozen=True, kw_only=True)
class Names(Field):
    """A list of short texts, each typed or picked from the `options`."""

    widget: str = "names"

    def fits(self, value: Any) -> bool:
        return (
            all(map(_is_one_line, value))
            if isinstance(value, list)
            else _is_one_line(value) and "${{" not in str(value)
        )

    def to_texts(self, value: Any) -> list[str]:
        return as_names(value)

    def from_texts(self, texts: Sequence[str]) -> Any:
        return [text.strip() for text in texts if text.strip()] or ABSENT


@dataclass(frozen=True, kw_only=True)
class Pairs(Field):
    widget: str = "pairs"

    def fits(self, value: Any) -> bool:
        return isinstance(value, dict) and all(map(_is_one_line, value))

    def to_texts(self, value: Any) -> list[str]:
        return [text for key, item in as_map(value).items() for text in (key, "" if item == "" else _any_to_text(item))]

    def from_texts(self, texts: Sequence[str]) -> Any:
        pairs = [(key.strip(), text) for key, text in zip(texts[::2], texts[1::2], strict=False) if key.strip()]
        names = [key for key, _ in pairs]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise InvalidInput(f"{repeated} is given twice: keep one of them")
        return {key: _any_from_text(text) for key, text in pairs} or ABSENT


@dataclass(frozen=True, kw_only=True)
class Conditions(Field):
    """Its texts are `all` or `any`, and then three for each row. The `options` are the subjects."""

    widget: str = "conditions"

    def fits(self, value: Any) -> bool:
        return _is_one_line(value)

    def to_texts(self, value: Any) -> list[str]:
        condition = read_condition(as_name(value) or "")
        rows = (text for row in condition.rows for text in (row.subject, row.comparison, row.value))
        return ["any" if condition.any_is_enough else "all", *rows]

    def from_texts(self, texts: Sequence[str]) -> Any:
        rows = (Row(subject.strip(), *rest) for subject, *rest in zip(*[iter(texts[1:])] * 3, strict=False))
        return write_condition(Condition(tuple(rows), "any" in texts[:1])) or ABSENT


@dataclass(frozen=True, kw_only=True)
class Group(Field):
    """A map. Keys for which it has no field stay as they are."""

    widget: str = "group"
    fields: Sequence[Field] = ()
    is_open: bool = False
    """Its fields are shown among those of the group that holds it, with no frame of their own."""

    def fits(self, value: Any) -> bool:
        return isinstance(value, dict)

    def to_texts(self, value: Any) -> list[str]:
        return []

    def show_children(self, name: str, place: Place, value: Any) -> list[Shown]:
        given = as_map(value)
        return [
            each.show(f"{name}.{each.key}", (*place, each.key), given.get(each.key, ABSENT)) for each in self.fields
        ]

    def read_own(self, form: Submitted, name: str, old: Any) -> Any:
        given = as_map(old)
        typed = {each.key: each.read(form, f"{name}.{each.key}", given.get(each.key, ABSENT)) for each in self.fields}
        new = {key: value for key, value in given.items() if typed.get(key) is not ABSENT}
        new |= {key: value for key, value in typed.items() if value is not ABSENT}
        return new if new or old == {} else ABSENT


@dataclass(frozen=True, kw_only=True)
class Rows(Field):
    """A list of maps. A button whose `do` is `add:NAME` or `remove:NAME.N` changes its length."""

    widget: str = "rows"
    item: Group
    is_one_of: bool = False
    """Each row has only one of the item's keys, as an attachment has. `add:NAME.KEY` adds such a row."""
    word: str = ""
    """What may be written to say that there are no rows on purpose."""

    def fits(self, value: Any) -> bool:
        return isinstance(value, list) or (bool(self.word) and value == self.word)

    def to_texts(self, value: Any) -> list[str]:
        return ["on"] if self.word and value == self.word else []

    def show_children(self, name: str, place: Place, value: Any) -> list[Shown]:
        rows = value if isinstance(value, list) else []
        return [self._item(row).show(f"{name}.{at}", (*place, at), row) for at, row in enumerate(rows)]

    def read_own(self, form: Submitted, name: str, old: Any) -> Any:
        pressed = form.get("do", ())
        rows = [
            self._item(row).read(form, f"{name}.{at}", row)
            for at, row in enumerate(old if isinstance(old, list) else [])
            if f"remove:{name}.{at}" not in pressed
        ]
        rows += [{}] if f"add:{name}" in pressed else []
        rows += [{each.key: {}} for each in self.item.fields if f"add:{name}.{each.key}" in pressed]
        if rows or old == []:
            return rows
        return self.word if self.word and form[name][1:] else ABSENT

    def _item(self, row: Any) -> Group:
        fields = self.item.fields
        if self.is_one_of:
            fields = [replace(each, when_blank={}) for each in fields if each.key in as_map(row)]
        return replace(self.item, fields=fields, when_blank={})
