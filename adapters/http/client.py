"""One exchange with a host: guarded, under one deadline, with no cookies, proxies or logs.

It drives httpcore's connections directly. httpx's client would log whole URLs, keep cookies, forward headers to
other origins and inflate without a limit.
"""

import asyncio
import functools
import ssl
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import httpcore
import httpx

from adapters.http.guard import AddressGuard
from adapters.http.hosts import Host
from adapters.http.reply import Reply
from adapters.http.request import Origin, Request, origin_of
from adapters.services import Service, Services
from genjin.durations import format_duration
from genjin.errors import PermanentError, RetryableError

_MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
# Node and uvicorn close an idle connection after five seconds.
_KEEP_ALIVE_S = 4.0


class HttpClient(Service):
    def __init__(self, services: Services) -> None:
        self._settings = services.settings.http
        self.guard = AddressGuard(self._settings.allow)
        self._hosts: dict[Origin, Host] = {}
        self._users: Counter[Origin] = Counter()
        self._tidied = time.monotonic()

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx.create_ssl_context()

    @asynccontextmanager
    async def exchange(self, request: Request) -> AsyncIterator[Reply]:
        """Yield the last reply after redirects, whatever its status. The deadline covers reading its body."""
        await self._tidy()
        with self._host(request.url) as first:
            async with first.turn():
                try:
                    async with asyncio.timeout(request.timeout_ms / 1000):
                        for _ in range(_MOST_REDIRECTS + 1):
                            async with self._hop(request) as reply:
                                if not (
                                    request.follows_redirects
                                    and reply.status in _REDIRECTS
                                    and "location" in reply.headers
                                ):
                                    yield reply
                                    return
                            request = request.redirected(reply.status, reply.headers["location"])
                except TimeoutError:
                    waited = format_duration(request.timeout_ms)
                    raise RetryableError("timeout", f"{request.url.host} did not finish within {waited}") from None
        raise PermanentError("too_many_redirects", f"{request.url.host} redirected over {_MOST_REDIRECTS} times")

    @asynccontextmanager
    async def _hop(self, request: Request) -> AsyncIterator[Reply]:
        url = request.url
        target = httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
        outgoing = httpcore.Request(request.method, target, headers=request.wire_headers(), content=request.content())
        with self._host(url) as host:
            connection = await host.reuse() or httpcore.AsyncHTTPConnection(
                target.origin,
                ssl_context=self._tls if url.scheme == "https" else None,
                keepalive_expiry=_KEEP_ALIVE_S,
                network_backend=self.guard,
            )
            try:
                with _explained(url.host):
                    response = await connection.handle_async_request(outgoing)
                chunks = _chunks(response, url.host)
                try:
                    yield Reply(url, response.status, httpx.Headers(response.headers), chunks)
                finally:
                    await chunks.aclose()
                    await response.aclose()
            finally:
                if connection.is_available():
                    host.keep(connection)
                else:
                    await connection.aclose()

    @contextmanager
    def _host(self, url: httpx.URL) -> Iterator[Host]:
        origin = origin_of(url)
        if origin not in self._hosts:
            self._hosts[origin] = Host(url.host, self._settings.per_host)
        self._users[origin] += 1
        try:
            yield self._hosts[origin]
        finally:
            self._users[origin] -= 1

    async def _tidy(self) -> None:
        if time.monotonic() - self._tidied < _KEEP_ALIVE_S:
            return
        self._tidied = time.monotonic()
        for origin, host in list(self._hosts.items()):
            await host.close_expired()
            if not self._users[origin] and not host.has_idle:
                self._hosts.pop(origin, None)
                del self._users[origin]

    async def close(self) -> None:
        while self._hosts:
            await self._hosts.popitem()[1].close()


async def _chunks(response: httpcore.Response, host: str) -> AsyncGenerator[bytes, None]:
    with _explained(host):
        async for chunk in response.aiter_stream():
            yield chunk


@contextmanager
def _explained(host: str) -> Iterator[None]:
    """The library's own messages can quote a header or a body, so none is passed on."""
    try:
        yield
    except httpcore.LocalProtocolError:
        raise PermanentError("bad_request", f"the request to {host} is not valid HTTP") from None
    except (httpcore.ConnectError, httpcore.ConnectTimeout) as error:
        if isinstance(error.__cause__, ssl.SSLCertVerificationError):
            reason = error.__cause__.verify_message
            raise PermanentError("bad_certificate", f"the certificate of {host} was refused: {reason}") from None
        raise RetryableError("network", f"could not connect to {host}") from None
    except (httpcore.NetworkError, httpcore.RemoteProtocolError, httpcore.TimeoutException, ssl.SSLError):
        raise RetryableError("network", f"the connection to {host} broke before its reply was complete") from None
