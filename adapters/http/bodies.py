"""Parameters and files as a query, or as the body of a request."""

import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from adapters.http import charsets
from genjin.actions.http import scalar_text
from genjin.jsondata import JsonObject, digest, to_bytes

UNKNOWN_TYPE = "application/octet-stream"

_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+(;[ -~]*)?", re.ASCII)
_BREAKS_A_QUOTED_NAME = str.maketrans({'"': "%22", "\\": "\\\\", "\r": "%0D", "\n": "%0A"})


@dataclass(frozen=True, slots=True, kw_only=True)
class Upload:
    name: str
    content_type: str
    size: int
    chunks: Callable[[], AsyncIterator[bytes]]


@dataclass(frozen=True, slots=True, repr=False)
class Body:
    """A body can be sent more than once: after a redirect, or with a new access token."""

    content_type: str
    parts: tuple[bytes | Upload, ...]

    @property
    def size(self) -> int:
        return sum(len(part) if isinstance(part, bytes) else part.size for part in self.parts)


def query_text(params: JsonObject) -> str:
    return urlencode(list(_pairs(params)), quote_via=quote)


def json_body(value: Any, content_type: str | None = None) -> Body:
    return Body(content_type or "application/json", (to_bytes(value),))


def text_body(text: str, content_type: str | None) -> Body:
    content_type = content_type or "text/plain; charset=utf-8"
    return Body(content_type, (charsets.encode(text, charsets.charset_of(content_type)),))


def form_body(params: JsonObject) -> Body:
    return Body("application/x-www-form-urlencoded", (query_text(params).encode(),))


def multipart_body(params: JsonObject, files: Mapping[str, Upload], key: str) -> Body:
    """Built here, because WeCom needs file names in a form that libraries do not write, and a known length."""
    # The boundary is a hash, so no parameter can contain it, and every attempt sends the same bytes.
    boundary = digest(key, params)
    parts: list[bytes | Upload] = []
    for name, text in _pairs(params):
        parts.append(f"{_opening(boundary, name)}\r\n\r\n{text}\r\n".encode())
    for name, file in files.items():
        content_type = file.content_type if _MEDIA_TYPE.fullmatch(file.content_type) else UNKNOWN_TYPE
        # The name is raw UTF-8, with no `filename*`. WeCom reports an upload with any other form as empty.
        head = f"{_opening(boundary, name)}; filename={_quoted(file.name)}\r\nContent-Type: {content_type}\r\n\r\n"
        parts += [head.encode(), file, b"\r\n"]
    return Body(f"multipart/form-data; boundary={boundary}", (*parts, f"--{boundary}--\r\n".encode()))


def _opening(boundary: str, name: str) -> str:
    return f"--{boundary}\r\nContent-Disposition: form-data; name={_quoted(name)}"


def _quoted(name: str) -> str:
    return f'"{name.translate(_BREAKS_A_QUOTED_NAME)}"'


def _pairs(params: JsonObject) -> Iterator[tuple[str, str]]:
    for name, value in params.items():
        yield from _flattened(name, value)


def _flattened(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """A list repeats its name, and an object nests in brackets, as Node's and PHP's servers read them."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(f"{name}[{key}]", item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _flattened(f"{name}[{index}]" if isinstance(item, dict | list) else name, item)
    else:
        yield name, scalar_text(value)
