"""A host's answer: what its status means, and its body within a limit."""

import functools
import math
import time
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from http.client import responses
from typing import Any

import webencodings  # type: ignore[import-untyped]
from werkzeug.http import parse_options_header
from yarl import URL

from genjin import limits
from genjin.actions.http import media_type
from genjin.durations import HOUR
from genjin.errors import InvalidInput, PermanentError, RetryableError
from genjin.jsondata import parse_json, require_plain

LONGEST_RETRY_AFTER = HOUR

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_PIECE_BYTES = 256 * limits.KIB


@dataclass(repr=False)
class Reply:
    url: URL
    status: int
    raw_headers: Sequence[tuple[bytes, bytes]]
    read_some: Callable[[], Awaitable[bytes]]
    """The next bytes of the body, still compressed. Empty at its end."""

    @functools.cached_property
    def headers(self) -> dict[str, str]:
        """Names are in lower case, and the values of a repeated name are joined by commas."""
        headers: dict[str, str] = {}
        for raw_name, raw_value in self.raw_headers:
            name, value = raw_name.decode("latin-1").lower(), _header_text(raw_value.strip())
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        return headers

    @property
    def media_type(self) -> str:
        return media_type(self.headers.get("content-type", ""))

    def require_success(self) -> None:
        if 200 <= self.status < 300:
            return
        code = f"http_{self.status}"
        message = f"{self.url.host} answered {self.status} {responses.get(self.status, '')}".rstrip()
        if self.status in (408, 429) or self.status >= 500:
            raise RetryableError(code, message, retry_after_ms=retry_after(self.headers.get("retry-after", "")))
        raise PermanentError(code, message)

    def require_within(self, size: int, limit: int) -> None:
        if size > limit:
            raise PermanentError(
                "too_large", f"the reply of {self.url.host} is over the limit of {limits.describe_size(limit)}"
            )

    async def chunks(self, limit: int) -> AsyncIterator[bytes]:
        size = 0
        encoding = self.headers.get("content-encoding", "").lower()
        if encoding in ("br", "zstd", "compress") or "," in encoding:
            raise PermanentError("bad_encoding", f"{self.url.host} used a compression that was not asked for")
        async for chunk in self._inflated(limit) if encoding in ("gzip", "x-gzip", "deflate") else self._raw():
            size += len(chunk)
            self.require_within(size, limit)
            yield chunk

    async def content(self, limit: int) -> bytes:
        return b"".join([chunk async for chunk in self.chunks(limit)])

    async def _raw(self) -> AsyncIterator[bytes]:
        while chunk := await self.read_some():
            yield chunk

    async def _inflated(self, limit: int) -> AsyncIterator[bytes]:
        """In small pieces: a few kilobytes can inflate to many megabytes at once."""
        inflater, received = zlib.decompressobj(_GZIP_OR_ZLIB), 0
        try:
            async for chunk in self._raw():
                received += len(chunk)
                self.require_within(received, 2 * limit)
                while chunk:
                    if inflater.eof:
                        inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
                    yield inflater.decompress(chunk, _PIECE_BYTES)
                    chunk = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            yield inflater.flush()
        except zlib.error:
            raise PermanentError("bad_encoding", f"the reply of {self.url.host} cannot be inflated") from None
        if received and not inflater.eof:
            raise RetryableError("network", f"the reply of {self.url.host} was cut short")

    async def body(self) -> Any:
        """JSON where the host says so and it is, else text; None if there is nothing."""
        content = await self.content(limits.RESPONSE_BYTES)
        if not content:
            return None
        charset = parse_options_header(self.headers.get("content-type"))[1].get("charset", "")
        text, _ = webencodings.decode(content, webencodings.lookup(charset) or webencodings.UTF8)
        if self.media_type.endswith(("/json", "+json")):
            # The call succeeded whatever its body holds, and an error here would send it again.
            with suppress(InvalidInput):
                value = parse_json(text, "the reply")
                require_plain(value, "the reply")
                return value
        return text


def _header_text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")


def retry_after(header: str) -> int | None:
    """Seconds or a date, as milliseconds from now. None for junk or the past, which leaves the usual back-off."""
    try:
        seconds = float(header)
    except ValueError:
        try:
            moment = parsedate_to_datetime(header)
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return math.ceil(min(seconds * 1000, LONGEST_RETRY_AFTER)) if seconds > 0 else None
