"""Serves an ASGI app inside a process that handles its own signals."""

import asyncio
import contextlib
import socket
from collections.abc import Iterator

import uvicorn
from starlette.types import ASGIApp

from genjin.durations import SECOND
from genjin.errors import Conflict

_STOP_GRACE = 10 * SECOND
_BACKLOG = 4096
# Longer than a proxy's or a client's own, so that it is never this side that closes a connection about to be used.
_KEEP_ALIVE = 75 * SECOND


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise Conflict(f"cannot listen on {host}:{port}: {error.strerror}") from None


async def serve_http(app: ASGIApp, listener: socket.socket, stop: asyncio.Event) -> None:
    """Returns once `stop` is set and the requests under way are answered."""
    config = uvicorn.Config(
        app,
        lifespan="off",
        log_config=None,
        # The gateway's secret is in the path.
        access_log=False,
        server_header=False,
        proxy_headers=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE // SECOND,
        timeout_graceful_shutdown=_STOP_GRACE // SECOND,
    )
    server, stopping = _Server(config), asyncio.create_task(stop.wait())
    stopping.add_done_callback(lambda _: setattr(server, "should_exit", True))
    try:
        await server.serve([listener])
    finally:
        stopping.cancel()
