"""The connections on which the sandbox sends its callbacks. The worker and the bridge do not use them."""

import asyncio
import functools
import ssl

import httpx

from genjin import limits
from genjin.errors import RetryableError, UnknownOutcome

_CONNECTIONS = 32
_WAIT_FOR_CONNECTION_SECONDS = 15
_CONNECT_SECONDS = 3
# A request that meets the far side closing an idle connection has an unknown outcome, so close first.
_ONE_CONNECTION = httpx.Limits(max_connections=1, keepalive_expiry=3)


@functools.cache
def _trust() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class Connections:
    """One pool per connection, since httpcore's cost for a request grows with the size of its pool.

    Transports are used without a client, which would log each URL and the token in it.
    """

    def __init__(self) -> None:
        self._free = asyncio.Semaphore(_CONNECTIONS)
        self._idle: list[httpx.AsyncHTTPTransport] = []

    async def exchange(self, request: httpx.Request, seconds: float, peer: str) -> tuple[int, bytes]:
        try:
            async with asyncio.timeout(_WAIT_FOR_CONNECTION_SECONDS):
                await self._free.acquire()
        except TimeoutError:
            raise RetryableError("busy", f"every connection to {peer} is in use") from None
        transport = self._idle.pop() if self._idle else httpx.AsyncHTTPTransport(_trust(), limits=_ONE_CONNECTION)
        # TCP and TLS each get this long, so a failure to connect is known as such before the deadline.
        request.extensions["timeout"] = {"connect": min(_CONNECT_SECONDS, seconds / 3)}
        try:
            async with asyncio.timeout(seconds):
                return await _read(await transport.handle_async_request(request), peer)
        except (httpx.ConnectError, httpx.ConnectTimeout):
            raise RetryableError(
                "unreachable", f"cannot connect to {peer}: check the network, its certificate and its address"
            ) from None
        except TimeoutError:
            raise UnknownOutcome("timeout", f"{peer} did not answer within {seconds:g} s") from None
        except (httpx.HTTPError, OSError):
            raise UnknownOutcome("disconnected", f"the connection to {peer} broke before its answer") from None
        finally:
            self._idle.append(transport)
            self._free.release()

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()


async def _read(response: httpx.Response, peer: str) -> tuple[int, bytes]:
    body = bytearray()
    try:
        async for chunk in response.aiter_raw():
            body += chunk
            if len(body) > limits.RESPONSE_BYTES:
                raise UnknownOutcome("bad_answer", f"the answer from {peer} is too large")
    finally:
        await response.aclose()
    return response.status_code, bytes(body)
