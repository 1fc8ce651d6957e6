"""Changes a flow's YAML so that it holds a new value, and leaves every other character where it is.

Loading and dumping would reformat the file, and would leave a step's comment behind when the step moves. So the
parser only says where each value stands, and the text between the values is kept.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events

from genjin.errors import InvalidInput
from genjin.jsondata import JsonObject
from genjin.language.problems import InvalidFile
from genjin.language.yamlfile import read_yaml

_PLAIN = re.compile(r"\w[\w.%/-]*")
_NOT_A_TEXT = re.compile(r"(?i:true|false|null)|[0-9.]+")
_UNSAFE_IN_QUOTES = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_COMMENTS_AT_THE_END = re.compile(r"(?m)(?:^ *#.*\n)*\Z")
_WIDEST_INLINE = 80


def value_of(text: str) -> JsonObject:
    """Raises `InvalidFile` unless forms can show the text."""
    document = read_yaml(text, file="")
    if not isinstance(document.value, dict):
        raise InvalidFile([document.problem((), "this is not a flow", "write a map with trigger, void and steps")])
    return document.value


def with_plain_line_ends(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))


def to_yaml(value: JsonObject) -> str:
    return _block(value, 0) + "\n"


def rewrite(text: str, wanted: JsonObject) -> str:
    text, held = with_plain_line_ends(text), value_of(text)
    if _same(held, wanted):
        return text
    root = _read_nodes(text)
    if not root.is_block or not wanted:
        return text[: root.start] + to_yaml(wanted)
    # Changing an anchored value would change its aliases too. The second try writes them out.
    for keep_aliases in (True, False):
        start, end, changed = _Rewriter(text, keep_aliases).block(root, held, wanted, is_root=True)
        with suppress(InvalidFile):
            if _same(value_of(result := text[:start] + changed + text[end:]), wanted):
                return result
    value_of(to_yaml(wanted))
    raise InvalidInput("the forms cannot change this part of the file: change it in the YAML tab")


def _same(one: Any, other: Any) -> bool:
    """Python's == would take 1 for true, and would overlook the order of a map, which `set` depends on."""
    return json.dumps(one) == json.dumps(other)


@dataclass(slots=True)
class _Node:
    start: int
    end: int
    is_block: bool = False
    has_alias: bool = False
    keys: list[tuple[str, int]] = field(default_factory=list)
    """For a map: each key, and where it starts."""
    children: list[_Node] = field(default_factory=list)


def _read_nodes(text: str) -> _Node:
    parsed: Iterator[Any] = YAML(typ="safe", pure=True).parse(text)

    def read(event: Any) -> _Node:
        node = _Node(event.start_mark.index, event.end_mark.index, has_alias=isinstance(event, events.AliasEvent))
        if not isinstance(event, events.CollectionStartEvent):
            node.end = node.start + len(text[node.start : node.end].rstrip(" \n"))
            return node
        while not isinstance(inner := next(parsed), events.CollectionEndEvent):
            if isinstance(event, events.MappingStartEvent):
                node.keys.append((inner.value, inner.start_mark.index))
                after_key, inner = inner.end_mark.index, next(parsed)
                if inner.start_mark.index == inner.end_mark.index and isinstance(inner, events.ScalarEvent):
                    # The parser puts a missing value wherever the next thing starts.
                    node.children.append(_Node(after_key + 1, after_key + 1))
                    continue
            node.children.append(read(inner))
        node.is_block = not event.flow_style
        node.end = node.children[-1].end if node.is_block else inner.end_mark.index
        node.has_alias = any(child.has_alias for child in node.children)
        return node

    return read(next(event for event in parsed if isinstance(event, events.NodeEvent)))


@dataclass(frozen=True, slots=True)
class _Entry:
    """A key with its value, or an item with its dash, up to the end of its last line."""

    above: str
    """The comments and empty lines before it, which move with it."""
    start: int
    end: int
    value: _Node


@dataclass(frozen=True, slots=True)
class _Rewriter:
    text: str
    keep_aliases: bool

    def block(self, node: _Node, old: Any, new: Any, *, is_root: bool = False) -> tuple[int, int, str]:
        """Where a map or list of several lines starts and ends, and the text that takes its place."""
        entries, column = self._entries(node, is_root)
        pieces = []
        if isinstance(new, dict):
            written = {key: entry for (key, _), entry in zip(node.keys, entries, strict=True)}
            keeps_merge = self.keep_aliases and "<<" in written
            if keeps_merge:
                pieces.append((written["<<"].above, self.text[written["<<"].start : written["<<"].end]))
            for key, value in new.items():
                if key in written and key in old:
                    pieces.append((written[key].above, self._entry(written[key], key, old[key], value, column)))
                elif not (keeps_merge and key in old and _same(old[key], value)):
                    pieces.append(("", _new_entry(key, value, column)))
        else:
            for value, was in zip(new, _origins(old, new), strict=True):
                if was is None:
                    pieces.append(("", _new_entry(None, value, column)))
                else:
                    pieces.append((entries[was].above, self._entry(entries[was], None, old[was], value, column)))
        changed = "\n".join(above + " " * column + body for above, body in pieces)
        first = entries[0]
        if self.text[first.start - column : first.start].strip():
            return first.start, entries[-1].end, changed.lstrip(" \n")
        return first.start - column - len(first.above), entries[-1].end, changed

    def _entries(self, node: _Node, is_root: bool) -> tuple[list[_Entry], int]:
        entries: list[_Entry] = []
        for number, child in enumerate(node.children):
            after = entries[-1].end if entries else node.start
            start = node.keys[number][1] if node.keys else self._dash_after(after)
            line = self.text.rfind("\n", 0, start) + 1
            if entries:
                above = self.text[after + 1 : line]
            elif is_root or self.text[line:start].strip():
                above = ""
            else:
                above = next(_COMMENTS_AT_THE_END.finditer(self.text, max(0, line - 4000), line))[0]
            end = (self.text + "\n").index("\n", child.end)
            entries.append(_Entry(above, start, end, child))
        return entries, entries[0].start - self.text.rfind("\n", 0, entries[0].start) - 1

    def _dash_after(self, position: int) -> int:
        found = re.compile(r"#.*|&\S+|(-)").finditer(self.text, position)
        return next(each.start() for each in found if each[1])

    def _entry(self, entry: _Entry, key: str | None, old: Any, new: Any, column: int) -> str:
        node, text = entry.value, self.text
        if self._is_kept(node, old, new):
            return text[entry.start : entry.end]
        if node.is_block and new and type(old) is type(new):
            start, end, changed = self.block(node, old, new)
            return text[entry.start : start] + changed + text[end : entry.end]
        was_collection = isinstance(old, dict | list) and bool(old)
        if not node.is_block and node.start < node.end and (was_collection or _fits_on_a_line(new)):
            return text[entry.start : node.start] + self._inline(node, old, new) + text[node.end : entry.end]
        first, line_end, rest = _new_entry(key, new, column).partition("\n")
        comment = "" if node.is_block else text[node.end : entry.end]
        return first + comment + line_end + rest

    def _inline(self, node: _Node, old: Any, new: Any) -> str:
        if self._is_kept(node, old, new):
            return self.text[node.start : node.end]
        if isinstance(old, dict) and isinstance(new, dict) and [key for key, _ in node.keys] == list(new):
            pairs = [(old.get(key), new[key]) for key in new]
        elif isinstance(old, list) and isinstance(new, list) and len(node.children) == len(new):
            pairs = list(zip(old, new, strict=False))
        else:
            return _inline(new)
        if not pairs or any(child.start == child.end for child in node.children):
            return _inline(new)
        written, position = "", node.start
        for child, (before, after) in zip(node.children, pairs, strict=True):
            written += self.text[position : child.start] + self._inline(child, before, after)
            position = child.end
        return written + self.text[position : node.end]

    def _is_kept(self, node: _Node, old: Any, new: Any) -> bool:
        return _same(old, new) and (self.keep_aliases or not node.has_alias)


def _origins(old: list[Any], new: list[Any]) -> list[int | None]:
    """For each new item, the old one that it was: an equal one, else one with its id, else the one in its place."""
    origins: list[int | None] = [None] * len(new)
    for mark in (
        lambda at, item: json.dumps(item),
        lambda at, item: json.dumps(item.get("id")) if isinstance(item, dict) and "id" in item else object(),
        lambda at, item: at,
    ):
        taken = set(origins)
        free: dict[object, list[int]] = {}
        for at, item in enumerate(old):
            if at not in taken:
                free.setdefault(mark(at, item), []).append(at)
        for at, item in enumerate(new):
            if origins[at] is None and (candidates := free.get(mark(at, item))):
                origins[at] = candidates.pop(0)
    return origins


def _new_entry(key: str | None, value: Any, column: int) -> str:
    """An item of a list has no key."""
    if key is None:
        is_block = isinstance(value, dict | list) and value
        return "- " + (_block(value, column + 2).lstrip(" ") if is_block else _inline(value))
    if _fits_on_a_line(value):
        return f"{_inline(key)}: {_inline(value)}"
    return f"{_inline(key)}:\n{_block(value, column + 2)}"


def _block(value: JsonObject | list[Any], column: int) -> str:
    entries = list(value.items()) if isinstance(value, dict) else [(None, item) for item in value]
    return "\n".join(" " * column + _new_entry(key, item, column) for key, item in entries) or "{}"


def _fits_on_a_line(value: Any) -> bool:
    if not isinstance(value, dict | list):
        return True
    items = value.values() if isinstance(value, dict) else value
    return not any(isinstance(item, dict | list) for item in items) and len(_inline(value)) <= _WIDEST_INLINE


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(key)}: {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, str) and _PLAIN.fullmatch(value) and not _NOT_A_TEXT.fullmatch(value):
        return value
    return _UNSAFE_IN_QUOTES.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))
