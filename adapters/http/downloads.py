"""A reply that is meant to be a file: its name, and the checks that it is one."""

import re
from collections.abc import AsyncIterator, Sequence
from email.message import Message
from email.utils import collapse_rfc2231_value
from fnmatch import fnmatchcase

from adapters.http.bodies import UNKNOWN_TYPE
from adapters.http.reply import Reply
from genjin import limits
from genjin.errors import PermanentError

_PAGE_TYPES = ("text/html", "application/xhtml+xml")
_PAGE_START = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype\s+html|html)[\s>]", re.IGNORECASE)
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,60}/[\w.+-]{1,100}", re.ASCII)
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
_OPENING_BYTES = 512
_LONGEST_NAME = 255


def file_type(reply: Reply) -> str:
    return reply.media_type if _MEDIA_TYPE.fullmatch(reply.media_type) else UNKNOWN_TYPE


def file_name(disposition: str, url_path: str) -> str:
    header = Message()
    header["content-disposition"] = disposition
    try:
        given = [value for name, value in header.get_params([], "content-disposition") if name == "filename"]
        # The library lists `filename*`, which is preferred, last.
        names = [collapse_rfc2231_value(value) for value in reversed(given)]
    except (ValueError, TypeError):
        names = []
    for name in (*names, url_path):
        if name := _UNPRINTABLE.sub("", re.split(r"[/\\]", name)[-1]).strip('" ').rstrip("."):
            return name[-_LONGEST_NAME:]
    return "file"


async def file_chunks(reply: Reply, expected: Sequence[str]) -> AsyncIterator[bytes]:
    """Raise unless the reply is a file; else return its bytes, still to be streamed."""
    reply.require_success()
    host, kind = reply.url.host, file_type(reply)
    wanted = [pattern.lower() for pattern in expected]
    if wanted and not any(fnmatchcase(kind, pattern) for pattern in wanted):
        raise PermanentError("not_a_file", f"{host} sent {kind}, but expectType is {', '.join(wanted)}")
    if (length := reply.headers.get("content-length", "")).isdecimal():
        reply.require_within(int(length), limits.FILE_BYTES)
    rest, opening = reply.chunks(limits.FILE_BYTES), b""
    while len(opening) < _OPENING_BYTES and (chunk := await anext(rest, None)) is not None:
        opening += chunk
    if not opening:
        raise PermanentError("not_a_file", f"{host} sent an empty reply, not a file")
    if (kind in _PAGE_TYPES or _PAGE_START.match(opening)) and not any(page in wanted for page in _PAGE_TYPES):
        raise PermanentError("not_a_file", f"{host} sent an HTML page, not a file: expectType text/html would keep it")
    return _joined(opening, rest)


async def _joined(opening: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield opening
    async for chunk in rest:
        yield chunk
