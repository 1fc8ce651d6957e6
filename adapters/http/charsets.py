"""Charset labels, read as browsers read them: `gb2312` covers all of Chinese, and `iso-8859-1` has the euro sign."""

import functools
import re
from email.message import Message

import webencodings  # type: ignore[import-untyped]

from genjin.errors import PermanentError

_DECLARED = re.compile(rb"<(?:\?xml\s[^<>]*encoding|meta\s[^<>]*charset)\s*=\s*[\"']?([\w-]+)", re.IGNORECASE)
_DECLARED_WITHIN_BYTES = 1024


@functools.lru_cache(maxsize=256)
def charset_of(content_type: str) -> str:
    """The label that a Content-Type header gives, or nothing."""
    header = Message()
    header["content-type"] = content_type
    try:
        return header.get_content_charset("")
    except ValueError, TypeError:
        return ""


def declared_charset(document: bytes) -> str:
    """The label that an XML or HTML document gives itself, or nothing."""
    opening = document[:_DECLARED_WITHIN_BYTES].lstrip()
    found = _DECLARED.search(opening) if opening.startswith(b"<") else None
    label = found[1].decode() if found else ""
    # The declaration was just read as ASCII, so the document cannot be UTF-16, whatever it says.
    return "" if label.lower().startswith("utf-16") else label


def decode(content: bytes, label: str, *, default: str = "utf-8") -> str:
    """A byte order mark overrules the label. Bytes that do not fit the charset are replaced."""
    encoding = webencodings.lookup(label) or webencodings.lookup(default)
    # Browsers decode GBK as its superset, and the library does not.
    text: str = webencodings.decode(content, "gb18030" if encoding.name == "gbk" else encoding)[0]
    return text


def encode(text: str, label: str) -> bytes:
    try:
        content: bytes = webencodings.encode(text, label or "utf-8")
    except LookupError, UnicodeError:
        message = f"body: it cannot be written in {label[:40]}, the charset that the Content-Type header names"
        raise PermanentError("bad_argument", message) from None
    return content
