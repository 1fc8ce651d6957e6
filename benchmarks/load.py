"""The load generator: requests made ahead of time, written to kept-alive connections."""

import asyncio
import itertools
import json
import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import cast
from urllib.parse import urlencode

import httptools

from cli.sandbox.callbacks import sealed
from cli.sandbox.company import CORP_ID
from cli.stack.ports import LOOPBACK

CONNECTIONS = 64
PACE = 10
"""Events a second, where latency is measured."""

_numbers = itertools.count()


class WrongResult(Exception):
    """The work was not done as asked, so its timing means nothing."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise WrongResult(otherwise)


def new_keys(count: int) -> list[str]:
    """As long as WeCom's customer ids."""
    return [f"wm{next(_numbers):030}" for _ in range(count)]


def employee_of(key: str) -> str:
    return f"advisor{key[-2:]}"


def event_request(kind: str, key: str, authorization: str, **more: object) -> bytes:
    body = json.dumps({"id": f"{kind}-{key}", "type": kind, "data": {"customerId": key, **more}}).encode()
    return _post("/v1/events", f"content-type: application/json\r\nauthorization: {authorization}", body)


def callback_request(key: str) -> bytes:
    """A new customer, whose welcome code is also `key`."""
    header = {"ToUserName": CORP_ID, "FromUserName": "sys", "CreateTime": int(time.time()), "MsgType": "event"}
    change = {"Event": "change_external_contact", "ChangeType": "add_external_contact"}
    who = {"UserID": employee_of(key), "ExternalUserID": key, "WelcomeCode": key}
    query, body = sealed(CORP_ID, header | change | who)
    return _post(f"/wecom/default?{urlencode(query)}", "content-type: text/xml", body)


def _post(target: str, headers: str, body: bytes) -> bytes:
    return (
        f"POST {target} HTTP/1.1\r\nhost: {LOOPBACK}\r\n{headers}\r\ncontent-length: {len(body)}\r\n\r\n".encode()
        + body
    )


class _Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._status: asyncio.Future[int] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_complete(self) -> None:
        self._answered(self._parser.get_status_code())

    def connection_lost(self, error: Exception | None) -> None:
        self._answered(0)

    def _answered(self, status: int) -> None:
        if self._status and not self._status.done():
            self._status.set_result(status)

    def ask(self, request: bytes) -> asyncio.Future[int]:
        self._status = asyncio.get_running_loop().create_future()
        self.transport.write(request)
        return self._status


class Load:
    def __init__(self, port: int) -> None:
        self._port = port
        self._opened: list[_Connection] = []
        self._idle: list[_Connection] = []

    async def connect(self) -> None:
        """Ahead of any timing."""
        self._idle = [await self._connection() for _ in range(CONNECTIONS)]

    async def send(self, request: bytes) -> None:
        connection = await self._connection()
        status = await connection.ask(request)
        require(status in (200, 202), f"a request was answered with {status or 'a closed connection'}")
        self._idle.append(connection)

    async def flood(self, requests: Iterable[bytes], *, seconds: float = math.inf) -> int:
        """Send as fast as they are answered, beginning none after `seconds`. Returns how many were answered."""
        waiting, answered, end = iter(requests), 0, time.monotonic() + seconds

        async def one_after_another() -> None:
            nonlocal answered
            while time.monotonic() < end and (request := next(waiting, None)):
                await self.send(request)
                answered += 1

        await asyncio.gather(*(one_after_another() for _ in range(CONNECTIONS)))
        return answered

    async def pace(
        self, keys: Sequence[str], requests: Sequence[bytes], sending: Callable[[str], None], *, rate: float = PACE
    ) -> None:
        """Send by the clock, whether or not the last was answered, so that a stall hides no slow event."""
        began, sent = time.monotonic(), []
        for number, (key, request) in enumerate(zip(keys, requests, strict=True)):
            await asyncio.sleep(max(0, began + number / rate - time.monotonic()))
            sending(key)
            sent.append(asyncio.create_task(self.send(request)))
        await asyncio.gather(*sent)

    async def _connection(self) -> _Connection:
        while self._idle:
            if not (connection := self._idle.pop()).transport.is_closing():
                return connection
        _, connection = await asyncio.get_running_loop().create_connection(_Connection, LOOPBACK, self._port)
        self._opened.append(connection)
        return connection

    def close(self) -> None:
        for connection in self._opened:
            connection.transport.abort()
