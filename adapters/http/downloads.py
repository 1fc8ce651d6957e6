"""A reply that is meant to be a file: its name, and the checks that it is one."""

import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from fnmatch import fnmatchcase
from urllib.parse import unquote

from adapters.http import charsets
from adapters.http.bodies import UNKNOWN_TYPE
from adapters.http.reply import Reply
from genjin import limits
from genjin.errors import InvalidInput, PermanentError
from genjin.jsondata import parse_json

_MEDIA_TYPE = re.compile(r"[\w.+-]{1,60}/[\w.+-]{1,100}", re.ASCII)
_PAGE_TYPES = ("text/html", "application/xhtml+xml")
_PAGE_START = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype\s+html|html)[\s>]", re.IGNORECASE)
_MESSAGE_TYPES = ("text/plain", "text/xml", "application/xml", "text/json", "application/json")
_TEXT_FILE_ENDINGS = (".txt", ".csv", ".tsv", ".md", ".log", ".json", ".xml", ".svg")
_BINARY_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_LONGEST_MESSAGE = 4 * limits.KIB

# Control characters, half emoji, and the marks that reverse text and so can disguise a file's extension.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
_LONGEST_NAME = 255
_LONGEST_DISPOSITION = 8 * limits.KIB


def file_type(reply: Reply) -> str:
    return reply.media_type if _MEDIA_TYPE.fullmatch(reply.media_type) else UNKNOWN_TYPE


def file_name(disposition: str, url_path: str) -> str:
    """The name in a Content-Disposition header, else the end of the URL's path. It never holds a folder."""
    for name in (*_offered_names(disposition[:_LONGEST_DISPOSITION]), url_path):
        if name := _UNPRINTABLE.sub("", re.split(r"[/\\]", name)[-1]).strip('" ').rstrip("."):
            return name[-_LONGEST_NAME:]
    return "file"


def _offered_names(disposition: str) -> Iterator[str]:
    """The best first. The e-mail parser is used because, like a browser, it tolerates missing and unclosed quotes."""
    header = Message()
    header["content-disposition"] = disposition
    try:
        given = [value for name, value in header.get_params([], "content-disposition") if name == "filename"]
    except ValueError, TypeError:
        return
    # The parser lists `filename*`, which is preferred, last. It gives that as its charset, language and bytes.
    for value in reversed(given):
        if isinstance(value, str):
            yield _unescaped(value)
        elif "\ufffd" not in (name := _extended_name(value[0] or "", value[2])):
            yield name


def _extended_name(label: str, characters: str) -> str:
    try:
        return charsets.decode(characters.encode("latin-1"), label)
    except UnicodeEncodeError:
        return characters


def _unescaped(name: str) -> str:
    """Browsers undo percent escapes and e-mail's `=?charset?...?=` in a plain `filename`, beyond any standard."""
    with suppress(HeaderParseError, UnicodeError):
        if name.startswith("=?") and name.isascii():
            parts = decode_header(name)
            return "".join(
                part if isinstance(part, str) else charsets.decode(part, label or "") for part, label in parts
            )
        return unquote(name, errors="strict")
    return name


async def file_chunks(reply: Reply, expected: Sequence[str]) -> AsyncIterator[bytes]:
    """Raise unless the reply is a file. Otherwise return its bytes, which are still to be streamed."""
    reply.require_success()
    host, kind = reply.url.host, file_type(reply)
    wanted = [pattern.lower() for pattern in expected]
    if wanted and not _allows(wanted, kind):
        raise PermanentError("not_a_file", f"{host} sent {kind}, but expectType is {', '.join(wanted)}")
    if (length := reply.headers.get("content-length", "")).isdecimal():
        reply.require_within(int(length), limits.FILE_BYTES)
    rest, opening = reply.chunks(limits.FILE_BYTES), b""
    while len(opening) <= _LONGEST_MESSAGE and (chunk := await anext(rest, None)) is not None:
        opening += chunk
    if not opening:
        raise PermanentError("not_a_file", f"{host} sent an empty reply, not a file")
    if (kind in _PAGE_TYPES or _PAGE_START.match(opening)) and not any(page in wanted for page in _PAGE_TYPES):
        raise PermanentError("not_a_file", f"{host} sent an HTML page, not a file: expectType text/html would keep it")
    if not any(_allows(wanted, text) for text in _MESSAGE_TYPES) and _is_a_message(reply, opening):
        advice = f"expectType {kind if kind in _MESSAGE_TYPES else f'{kind}, application/json'} would keep it"
        raise PermanentError("not_a_file", f"{host} sent a short message, which may be an error, not a file: {advice}")
    return _joined(opening, rest)


def _allows(patterns: Sequence[str], kind: str) -> bool:
    return any(fnmatchcase(kind, pattern) for pattern in patterns)


def _is_a_message(reply: Reply, content: bytes) -> bool:
    """Many APIs, WeCom's among them, report an error with status 200 and a short text in place of the file."""
    if len(content) > _LONGEST_MESSAGE or _BINARY_BYTE.search(content):
        return False
    disposition = reply.headers.get("content-disposition", "")
    name = file_name(disposition, reply.url.path).lower()
    with suppress(InvalidInput):
        if isinstance(value := parse_json(reply.decode(content), "the reply"), dict):
            return bool(value.get("errcode")) or not name.endswith(".json")
    is_named_as_a_file = "filename" in disposition.lower() or name.endswith(_TEXT_FILE_ENDINGS)
    return reply.media_type in _MESSAGE_TYPES and not is_named_as_a_file


async def _joined(opening: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield opening
    async for chunk in rest:
        yield chunk
