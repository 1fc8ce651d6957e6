"""A callback's XML as plain data: text for a leaf, a map for a parent, a list for a repeated name."""

from typing import Any, NoReturn
from xml.parsers import expat

from genjin.errors import InvalidInput, TooLarge
from genjin.jsondata import JsonObject

# The envelope is read before its signature can be checked, so a stranger's document must be cheap to refuse.
_MOST_ELEMENTS = 10_000
_DEEPEST = 24


class _Reader:
    def __init__(self) -> None:
        self.open: list[JsonObject] = [{}]
        self.text: list[str] = []
        self.count = 0

    def start(self, name: str, attributes: object) -> None:
        self.count += 1
        if self.count > _MOST_ELEMENTS or len(self.open) > _DEEPEST:
            raise TooLarge(f"the callback is over the limit of {_MOST_ELEMENTS} elements or {_DEEPEST} levels")
        self.open.append({})
        self.text.clear()

    def end(self, name: str) -> None:
        value: Any = self.open.pop() or "".join(self.text)
        parent = self.open[-1]
        if name not in parent:
            parent[name] = value
        elif isinstance(parent[name], list):
            parent[name].append(value)
        else:
            parent[name] = [parent[name], value]


def _refuse_doctype(*declaration: object) -> NoReturn:
    raise InvalidInput("the callback has a DOCTYPE or declares entities, which WeCom never does")


def read_fields(document: bytes) -> JsonObject:
    reader = _Reader()
    parser = expat.ParserCreate("utf-8")
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = _refuse_doctype
    parser.StartElementHandler = reader.start
    parser.EndElementHandler = reader.end
    parser.CharacterDataHandler = reader.text.append
    try:
        parser.Parse(document.strip(), True)
    except expat.ExpatError as error:
        raise InvalidInput(f"the callback is not valid XML: {error}") from None
    (fields,) = reader.open[0].values()
    if not isinstance(fields, dict):
        raise InvalidInput("the callback's XML has no fields")
    return fields
