"""Recognises a finished sentence by its template, and writes it again in Chinese.

A template's placeholders match any text. The translation says what each of them holds:

    {name}            a name, a number or an expression, which is copied
    {name:word}       the same, but with no space in it, for a template so slight that it could fit by chance
    {name:sentence}   another of the engine's sentences, which is translated in turn
    {name:duration}   a duration such as 1d12h, which is spelt out
    {name:text}       what a person typed, which is copied, even if it reads like one of the engine's sentences

Where several readings fit, the one that accounts for most of the sentence wins. No reading cuts through a pair of
quotes or brackets, which is where the engine puts customers' and authors' values.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from operator import attrgetter

PLACEHOLDER = re.compile(r"\{(?P<name>[a-z][a-z0-9_]*)(?::(?P<kind>word|sentence|duration|text))?\}")

_MOST_STEPS = 20_000
"""For one line. Past it, the best reading so far is used."""
_LETTERS_A_STEP = 200
_DEEPEST = 40

_QUOTED_OR_BRACKET = re.compile(
    r"""(?<!\\)"(?:[^"\\]|\\.)*+"|(?<![\w\\])'(?:[^'\\]|\\.)*+'(?!\w)|`[^`]*+`|[()\[\]{}]"""
)
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_UNITS = {"w": "周", "d": "天", "h": "小时", "m": "分钟", "s": "秒", "ms": "毫秒"}
_DURATION_PART = re.compile(r"([0-9.]{1,20}) ?(ms|[wdhms]) ?")

Span = tuple[int, int]


class Template:
    def __init__(self, english: str, chinese: str) -> None:
        pieces = PLACEHOLDER.split(english)
        self.literals: list[str] = pieces[::3]
        self.names: list[str] = pieces[1::3]
        self.longest_literal = max(self.literals, key=len)
        self.chinese = chinese
        self.kinds = {found["name"]: found["kind"] for found in PLACEHOLDER.finditer(chinese)}
        self.letters = _letters("".join(self.literals))
        # A single word, such as `text`, may as well be the name of a field, so it counts for nothing.
        self.weight = 0 if english.isidentifier() else self.letters
        # Such as `{first}; {second}`, which says nothing unless one of its parts is recognised.
        self.only_joins = self.letters <= len("and") and "sentence" in self.kinds.values()


@dataclass(frozen=True, slots=True)
class Reading:
    chinese: str
    weight: int
    """How many letters it accounts for."""
    templates: int
    """How many templates it is made of."""


class Translator:
    def __init__(self, translations: Mapping[str, str]) -> None:
        templates = (Template(english, chinese) for english, chinese in translations.items() if english != chinese)
        # Of two readings that account for as much, the more exact template wins.
        self._templates = sorted(templates, key=lambda template: -len("".join(template.literals)))

    def translate(self, sentence: str) -> str:
        return "\n".join(map(self._translate_line, sentence.split("\n")))

    def _translate_line(self, line: str) -> str:
        possible = [template for template in self._templates if template.longest_literal in line]
        reading = _Reader(line, possible).read((0, len(line)))
        return reading.chinese if reading else line


class _Reader:
    """Finds the best reading of one line."""

    def __init__(self, line: str, templates: list[Template]) -> None:
        self._line = line
        self._templates = templates
        self._enclosure = _enclosures(line)
        self._readings: dict[Span, Reading | None] = {}
        self._steps_left = _MOST_STEPS

    def read(self, span: Span, depth: int = 0) -> Reading | None:
        if span not in self._readings and depth < _DEEPEST and self._steps_left > 0:
            self._readings[span] = None
            readings = (self._read_as(template, span, depth) for template in self._templates)
            self._readings[span] = max(filter(None, readings), key=attrgetter("weight"), default=None)
        return self._readings.get(span)

    def _read_as(self, template: Template, span: Span, depth: int) -> Reading | None:
        first, *others = template.literals
        if not (self._line.startswith(first, *span) and self._line.endswith(template.literals[-1], *span)):
            return None
        ways = self._values(others, span[0] + len(first), span[1])
        readings = (self._fill_in(template, values, depth) for values in ways)
        return max(filter(None, readings), key=attrgetter("weight", "templates"), default=None)

    def _values(self, literals: list[str], start: int, end: int) -> Iterator[list[Span]]:
        """Each way to read the span as a value, the first literal, another value, the next literal, and so on."""
        if not literals:
            yield from [[]] if start == end else []
            return
        literal, *rest = literals
        at = self._line.find(literal, start, end) if rest else end - len(literal)
        while at >= start and self._steps_left > 0:
            self._steps_left -= 1
            if self._enclosure[start] == self._enclosure[at]:
                yield from ([(start, at), *others] for others in self._values(rest, at + len(literal), end))
            at = self._line.find(literal, at + 1, end) if rest else -1

    def _fill_in(self, template: Template, spans: list[Span], depth: int) -> Reading | None:
        values, weight, templates = {}, template.weight, 1
        for name, span in zip(template.names, spans, strict=True):
            value, kind = self._line[slice(*span)], template.kinds.get(name)
            self._steps_left -= len(value) // _LETTERS_A_STEP
            if kind == "word" and " " in value:
                return None
            if kind == "sentence" and (nested := self.read(span, depth + 1)):
                value, weight, templates = nested.chinese, weight + nested.weight, templates + nested.templates
            elif kind == "text":
                weight += _letters(value)
            elif kind == "duration" and not _DURATION_PART.sub("", value):
                value = " ".join(f"{number} {_UNITS[unit]}" for number, unit in _DURATION_PART.findall(value))
            values[name] = value
        if template.only_joins and templates == 1:
            return None
        return Reading(_written(template.chinese, values), weight, templates)


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))


def _written(chinese: str, values: dict[str, str]) -> str:
    """Fill in the values. The space that sets Latin letters apart is left out where the value is Chinese too."""
    pieces = PLACEHOLDER.split(chinese)
    written: str = pieces[0]
    for name, literal in zip(pieces[1::3], pieces[3::3], strict=True):
        value = values[name]
        before = written if value[:1].isascii() or written[-2:].isascii() else written.removesuffix(" ")
        after = literal if value[-1:].isascii() or literal[:2].isascii() else literal.removeprefix(" ")
        written = before + value + after
    return written


def _enclosures(line: str) -> list[int]:
    """For each position, where the innermost pair of quotes or brackets around it opens, or -1."""
    ends: dict[int, int] = {}
    opened: list[int] = []
    for found in _QUOTED_OR_BRACKET.finditer(line):
        if found[0] in _CLOSING:
            opened.append(found.start())
        elif len(found[0]) > 1:
            ends[found.start()] = found.end()
        elif opened and _CLOSING[line[opened[-1]]] == found[0]:
            ends[opened.pop()] = found.end()
    around, enclosures = [-1], []
    for position in range(len(line) + 1):
        if ends.get(around[-1]) == position:
            around.pop()
        enclosures.append(around[-1])
        if position in ends:
            around.append(position)
    return enclosures
