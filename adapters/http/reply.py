"""A host's reply: what its status means, and its body within a limit."""

import functools
import math
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from http.client import responses

from yarl import URL

from adapters.clock import now_ms, timeout
from adapters.http import charsets
from adapters.http.compression import DAMAGED, DECOMPRESSORS, UNSUPPORTED, Decompressor
from genjin import limits
from genjin.actions.http import media_type
from genjin.durations import HOUR, SECOND
from genjin.errors import ActionError, PermanentError, RetryableError
from genjin.jsondata import JsonObject

LONGEST_RETRY_AFTER = HOUR

_EXCERPT_BYTES = 4 * limits.KIB
_EXCERPT_PATIENCE = 2 * SECOND
_MOST_COMPRESSIONS = 3
# After each compressed part, a decompressor copies the input that is left. Small inputs keep that cheap.
_FEED_BYTES = 16 * limits.KIB


class SecretRefused(PermanentError):
    """The host did not accept who was calling, and so has done nothing."""


@dataclass(repr=False)
class Reply:
    url: URL
    status: int
    raw_headers: Sequence[tuple[bytes, bytes]]
    read_some: Callable[[], Awaitable[bytes]]
    """Gives the next bytes of the body, still compressed, and nothing at its end."""
    follows_a_303: bool = False
    """Then the host has acted on the call, whatever this reply's status is."""
    _opening: bytes | None = None
    """The first bytes that `chunks` gave, or None before it is called."""
    _was_read_to_its_end: bool = False

    @functools.cached_property
    def headers(self) -> dict[str, str]:
        """Names are in lower case, and the values of a repeated name are joined by commas."""
        headers: dict[str, str] = {}
        for raw_name, raw_value in self.raw_headers:
            name, value = raw_name.decode("latin-1").lower(), self._header_text(raw_value.strip())
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        return headers

    def _header_text(self, value: bytes) -> str:
        try:
            return value.decode()
        except UnicodeDecodeError:
            # Old servers write a header, such as a file's name, in the same charset as their pages.
            label = charsets.charset_of(self._raw_content_type.decode("latin-1"))
            return charsets.decode(value, "" if label == "utf-8" else label, default="latin1")

    @functools.cached_property
    def _raw_content_type(self) -> bytes:
        return next((value for name, value in self.raw_headers if name.lower() == b"content-type"), b"")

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
        if self.status in (401, 403) and not self.follows_a_303:
            raise SecretRefused(code, message)
        raise PermanentError(code, message)

    def require_within(self, size: int, limit: int) -> None:
        if size > limit:
            raise PermanentError(
                "too_large", f"the reply of {self.url.host} is over the limit of {limits.describe_size(limit)}"
            )

    async def text(self) -> str:
        return self.decode(await self.content(limits.RESPONSE_BYTES))

    def decode(self, content: bytes) -> str:
        label = charsets.charset_of(self.headers.get("content-type", "")) or charsets.declared_charset(content)
        return charsets.decode(content, label)

    async def content(self, limit: int) -> bytes:
        return b"".join([chunk async for chunk in self.chunks(limit)])

    async def chunks(self, limit: int) -> AsyncGenerator[bytes]:
        """The body, decompressed. It raises as soon as that is over the limit."""
        source, size, self._opening = self._received(), 0, b""
        for label in reversed(self._compressions()):
            source = self._decompressed(source, DECOMPRESSORS[label](), limit)
        async for chunk in source:
            if size <= _EXCERPT_BYTES:
                self._opening += chunk[: _EXCERPT_BYTES + 1]
            size += len(chunk)
            self.require_within(size, limit)
            yield chunk
        self._was_read_to_its_end = True

    async def read_excerpt(self) -> None:
        """Read enough of the body for `excerpt`, unless reading has begun already."""
        if self._opening is None:
            with suppress(ActionError, TimeoutError):
                async with timeout(_EXCERPT_PATIENCE), aclosing(self.chunks(limits.RESPONSE_BYTES)) as chunks:
                    async for _ in chunks:
                        if len(self._opening or b"") > _EXCERPT_BYTES:
                            break

    def excerpt(self) -> JsonObject:
        """The status, and the start of the body as far as it was read."""
        opening = self._opening or b""
        is_whole = self._was_read_to_its_end and len(opening) <= _EXCERPT_BYTES
        text = self.decode(opening[:_EXCERPT_BYTES])
        # The cut may have fallen inside a character.
        return {"status": self.status, "body": text if is_whole else text.rstrip("\ufffd"), "truncated": not is_whole}

    def _compressions(self) -> list[str]:
        """In the order in which the host applied them."""
        labels = self.headers.get("content-encoding", "").lower().replace(",", " ").split()
        if len(labels) > _MOST_COMPRESSIONS or not UNSUPPORTED.isdisjoint(labels):
            raise PermanentError("bad_encoding", f"{self.url.host} used a compression that genjin cannot read")
        return [label for label in labels if label in DECOMPRESSORS]

    async def _received(self) -> AsyncIterator[bytes]:
        while chunk := await self.read_some():
            yield chunk

    async def _decompressed(
        self, source: AsyncIterator[bytes], decompressor: Decompressor, limit: int
    ) -> AsyncIterator[bytes]:
        received = 0
        try:
            async for chunk in source:
                # Compressed data can also go on for ever without giving any output.
                received += len(chunk)
                self.require_within(received // 2, limit)
                for start in range(0, len(chunk), _FEED_BYTES):
                    for piece in decompressor.feed(chunk[start : start + _FEED_BYTES]):
                        yield piece
        except DAMAGED:
            raise PermanentError("bad_encoding", f"the reply of {self.url.host} cannot be decompressed") from None
        if received and not decompressor.finished:
            raise RetryableError("network", f"the reply of {self.url.host} was cut short")


def retry_after(header: str) -> int | None:
    """Seconds or a date, as milliseconds from now. Junk or a past date gives None, which means the usual back-off."""
    try:
        wait = float(header) * SECOND
    except ValueError:
        try:
            moment = parsedate_to_datetime(header)
            wait = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * SECOND - now_ms()
        except ValueError, OverflowError:
            return None
    return math.ceil(min(wait, LONGEST_RETRY_AFTER)) if wait > 0 else None
