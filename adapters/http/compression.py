"""Decompresses a reply in small pieces, because a few kilobytes can expand to gigabytes."""

import zlib
from collections.abc import Iterator
from compression import zstd
from typing import Protocol

import brotli  # type: ignore[import-untyped]

from genjin.limits import KIB

DAMAGED = (zlib.error, brotli.error, zstd.ZstdError)

_PIECE_BYTES = 256 * KIB
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_NO_HEADER = -zlib.MAX_WBITS


class Decompressor(Protocol):
    def feed(self, data: bytes) -> Iterator[bytes]: ...

    @property
    def finished(self) -> bool:
        """Whether the data so far ends where a compressed stream ends."""


class _Deflate:
    def __init__(self) -> None:
        self._stream: zlib._Decompress | None = None

    def feed(self, data: bytes) -> Iterator[bytes]:
        while data:
            if self._stream is None or self._stream.eof:
                # Some servers send `deflate` without zlib's header, and browsers accept that.
                has_header = data[0] == 0x1F or data[0] & 0x0F == zlib.DEFLATED
                self._stream = zlib.decompressobj(_GZIP_OR_ZLIB if has_header else _NO_HEADER)
            yield self._stream.decompress(data, _PIECE_BYTES)
            while not self._stream.eof and (
                piece := self._stream.decompress(self._stream.unconsumed_tail, _PIECE_BYTES)
            ):
                yield piece
            data = self._stream.unused_data

    @property
    def finished(self) -> bool:
        return self._stream is not None and self._stream.eof


class _Brotli:
    def __init__(self) -> None:
        self._stream = brotli.Decompressor()

    def feed(self, data: bytes) -> Iterator[bytes]:
        while piece := self._stream.process(data, output_buffer_limit=_PIECE_BYTES):
            yield piece
            data = b""

    @property
    def finished(self) -> bool:
        return bool(self._stream.is_finished())


class _Zstandard:
    def __init__(self) -> None:
        self._stream = zstd.ZstdDecompressor()

    def feed(self, data: bytes) -> Iterator[bytes]:
        while data:
            if self._stream.eof:
                self._stream = zstd.ZstdDecompressor()
            yield self._stream.decompress(data, _PIECE_BYTES)
            while not self._stream.eof and not self._stream.needs_input:
                yield self._stream.decompress(b"", _PIECE_BYTES)
            data = self._stream.unused_data

    @property
    def finished(self) -> bool:
        return self._stream.eof


DECOMPRESSORS: dict[str, type[Decompressor]] = {
    "gzip": _Deflate,
    "x-gzip": _Deflate,
    "deflate": _Deflate,
    "br": _Brotli,
    "zstd": _Zstandard,
}
UNSUPPORTED = {"compress", "x-compress", "dcb", "dcz"}
"""Any other label, such as `identity` or a charset put there by mistake, means no compression, as in a browser."""
