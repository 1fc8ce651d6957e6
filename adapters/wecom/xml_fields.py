"""A callback's XML as plain data: text for a leaf, a map for a parent, a list for a repeated name."""

import re
import sys
from typing import Any, NoReturn
from xml.parsers import expat

from genjin.errors import InvalidInput, TooLarge
from genjin.jsondata import REPLACEMENT, JsonObject, decode_text

# The envelope is read before its signature can be checked, so a stranger's document must be cheap to refuse.
_MOST_ELEMENTS = 10_000
_MOST_LEVELS = 24

_NOT_ALLOWED_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_CDATA_OR_REFERENCE = re.compile(r"<!\[CDATA\[.*?(?:\]\]>|\Z)|&#(?:x([0-9a-fA-F]{1,10})|([0-9]{1,10}));", re.DOTALL)


class _Reader:
    def __init__(self) -> None:
        self.open_elements: list[JsonObject] = [{}]
        self.text: list[str] = []
        self.count = 0

    def start(self, name: str, attributes: object) -> None:
        self.count += 1
        if self.count > _MOST_ELEMENTS or len(self.open_elements) > _MOST_LEVELS:
            raise TooLarge(f"the callback is over the limit of {_MOST_ELEMENTS} elements or {_MOST_LEVELS} levels")
        self.open_elements.append({})
        self.text.clear()

    def end(self, name: str) -> None:
        value: Any = self.open_elements.pop() or "".join(self.text)
        parent = self.open_elements[-1]
        if name not in parent:
            parent[name] = value
        elif isinstance(parent[name], list):
            parent[name].append(value)
        else:
            parent[name] = [parent[name], value]


def _refuse_doctype(*declaration: object) -> NoReturn:
    raise InvalidInput("the callback has a DOCTYPE or declares entities, which WeCom never does")


def _repaired(document: bytes) -> str:
    """WeCom passes on what people type, even characters that XML forbids. Each of those becomes U+FFFD."""
    text = _NOT_ALLOWED_IN_XML.sub(REPLACEMENT, decode_text(document))
    return _CDATA_OR_REFERENCE.sub(_repaired_reference, text) if "&#" in text else text


def _repaired_reference(found: re.Match[str]) -> str:
    hexadecimal, decimal = found.groups()
    if not hexadecimal and not decimal:
        # Inside CDATA, `&#20;` is ordinary text.
        return found[0]
    code = int(hexadecimal, 16) if hexadecimal else int(decimal)
    return REPLACEMENT if code > sys.maxunicode or _NOT_ALLOWED_IN_XML.match(chr(code)) else found[0]


def read_fields(document: bytes) -> JsonObject:
    reader = _Reader()
    parser = expat.ParserCreate("utf-8")
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = _refuse_doctype
    parser.StartElementHandler = reader.start
    parser.EndElementHandler = reader.end
    parser.CharacterDataHandler = reader.text.append
    try:
        parser.Parse(_repaired(document.strip()), True)
    except expat.ExpatError as error:
        raise InvalidInput(f"the callback is not valid XML: {error}") from None
    (fields,) = reader.open_elements[0].values()
    if not isinstance(fields, dict):
        raise InvalidInput("the callback's XML has no fields")
    return fields
