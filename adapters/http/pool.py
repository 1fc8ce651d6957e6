"""The connection pool behind every HTTP call. It knows whether a request that failed may have been sent.

aiohttp keeps the connections and parses the replies. Its `ClientSession` is not used, because a session resends
some requests by itself, cannot send a Latin-1 header, and has no hook between connecting and writing. Without one
there are also no cookies, proxies, automatic redirects or logged URLs.
"""

import asyncio
import functools
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp
import certifi
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, StreamWriter
from yarl import URL

from adapters.clock import monotonic_ms, timeout
from adapters.http.guard import AddressGuard
from adapters.http.reply import Reply
from adapters.http.request import Request
from genjin.durations import LONGEST, SECOND
from genjin.limits import KIB

# Node and uvicorn close an idle connection after five seconds. A request that crosses that close has an unknown
# outcome, so genjin closes first.
_KEEP_ALIVE = 3 * SECOND
_LONGEST_HEADER = 64 * KIB
_MOST_HEADERS = 256
_NETWORK_ERRORS = (aiohttp.ClientError, HttpProcessingError, OSError)


class NotSent(Exception):
    """No connection could be made, so the host has not seen the request."""

    def __init__(self, certificate_problem: str | None = None) -> None:
        self.certificate_problem = certificate_problem


class Disconnected(Exception):
    """The connection broke before the reply was complete. The host may have acted on the request."""


class TimedOut(Exception):
    """The reply was not complete in time. The host may have acted on the request."""


class Pool:
    """Its errors carry no text from aiohttp, whose messages can quote a URL, a header or a body."""

    def __init__(self, *, guard: AddressGuard | None = None, connect_timeout_ms: int = LONGEST) -> None:
        self._guard = guard
        self._connect_timeout_ms = connect_timeout_ms
        self._connector: aiohttp.TCPConnector | None = None
        self._destination = functools.lru_cache(maxsize=1024)(self._new_destination)

    @asynccontextmanager
    async def exchange(self, request: Request) -> AsyncIterator[Reply]:
        """Send the request once, and yield its reply. The request's timeout also covers reading the reply's body."""
        head = request.head()
        connection, time_left = await self._ready_connection(request)
        try:
            async with timeout(time_left) as deadline:
                yield await _send(connection, head, request)
        except TimeoutError:
            if deadline.expired():
                raise TimedOut from None
            raise
        finally:
            # aiohttp keeps the connection only if the whole reply has arrived.
            connection.release()

    async def close(self) -> None:
        if self._connector:
            await self._connector.close(abort_ssl=True)

    async def _ready_connection(self, request: Request) -> tuple[Connection, int]:
        """An open connection on which `before_send` has passed, and what connecting has left of the timeout."""
        time_left = request.timeout_ms
        # The host may close the connection while a slow `before_send` runs. That is worth one more connection.
        for _ in range(2):
            began = monotonic_ms()
            connection = await self._connect(request.url, min(time_left, self._connect_timeout_ms))
            time_left -= monotonic_ms() - began
            try:
                if request.before_send:
                    await request.before_send()
            except BaseException:
                connection.release()
                raise
            if not connection.closed and not _protocol(connection).should_close:
                return connection, time_left
            connection.close()
        raise NotSent

    async def _connect(self, url: URL, timeout_ms: int) -> Connection:
        if timeout_ms <= 0:
            raise NotSent
        if self._guard:
            await self._guard.check_literal(url.raw_host or "")
        if self._connector is None:
            # Callers limit their own calls to each host, since each has its own rule for how long a call may wait.
            self._connector = aiohttp.TCPConnector(
                resolver=self._guard, limit=0, keepalive_timeout=_KEEP_ALIVE / SECOND
            )
        try:
            return await self._connector.connect(self._destination(url.origin()), [], _connecting_within(timeout_ms))
        except aiohttp.ClientConnectorCertificateError as error:
            raise NotSent(getattr(error.certificate_error, "verify_message", "it is not valid")) from None
        except (*_NETWORK_ERRORS, UnicodeError):
            raise NotSent from None

    def _new_destination(self, origin: URL) -> aiohttp.ClientRequest:
        """The connector learns where to connect from a request of its own kind, which is never sent."""
        tls = self._tls if origin.scheme == "https" else True
        return aiohttp.ClientRequest("GET", origin, ssl=tls, loop=asyncio.get_running_loop())

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        file, folder = os.environ.get("SSL_CERT_FILE") or None, os.environ.get("SSL_CERT_DIR") or None
        return ssl.create_default_context(cafile=file if file or folder else certifi.where(), capath=folder)


@functools.lru_cache(maxsize=64)
def _connecting_within(timeout_ms: int) -> aiohttp.ClientTimeout:
    # Above its threshold, aiohttp rounds a timeout up to a whole second.
    return aiohttp.ClientTimeout(connect=timeout_ms / SECOND, ceil_threshold=LONGEST / SECOND)


def _protocol(connection: Connection) -> ResponseHandler:
    assert connection.protocol is not None, "only a released connection has no protocol"
    return connection.protocol


async def _send(connection: Connection, head: bytes, request: Request) -> Reply:
    protocol = _protocol(connection)
    try:
        protocol.set_response_params(
            skip_payload=request.method == "HEAD",
            read_until_eof=True,
            auto_decompress=False,
            max_field_size=_LONGEST_HEADER,
            max_headers=_MOST_HEADERS,
        )
        # A host may refuse a large upload by answering early and closing. Its answer can still be read.
        with suppress(ConnectionError):
            await _write(StreamWriter(protocol, asyncio.get_running_loop()), head, request)
        answer, content = await protocol.read()
        while 100 <= answer.code < 200:
            answer, content = await protocol.read()
    except BaseException as error:
        # A late reply on this connection would be taken for the answer to the next request.
        protocol.abort()
        connection.close()
        if isinstance(error, (*_NETWORK_ERRORS, aiohttp.EofStream)):
            raise Disconnected from None
        raise
    return Reply(request.url, answer.code, answer.raw_headers, functools.partial(_read_some, content))


async def _write(writer: StreamWriter, unsent: bytes, request: Request) -> None:
    """A request that holds no file goes out in one write."""
    for part in request.body.parts if request.body else ():
        if isinstance(part, bytes):
            unsent += part
            continue
        await writer.write(unsent)
        unsent = b""
        async for chunk in part.chunks():
            await writer.write(chunk)
    await writer.write(unsent)


async def _read_some(content: aiohttp.StreamReader) -> bytes:
    try:
        return await content.readany()
    except _NETWORK_ERRORS:
        raise Disconnected from None
