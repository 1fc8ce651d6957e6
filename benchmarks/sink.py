"""The far side of every call: a webhook target, a host that never answers, and what WeCom does for a new customer.

It shares the processor with what it measures, so it is a bare protocol and not the WeCom sandbox.
"""

import asyncio
import json
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import cast
from urllib.parse import parse_qsl, urlsplit

import httptools

from benchmarks.load import employee_of
from cli.stack.ports import LOOPBACK

CODE_LASTS_S = 20

_TOKEN = "benchmark-token"
_ANSWER = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"
_NO_SUCH_CALL, _BAD_CODE, _CODE_USED = 48002, 41050, 41051


class Sink:
    def __init__(self) -> None:
        self.url = self.hanging_url = ""
        self.calls: defaultdict[str, list[tuple[str, float]]] = defaultdict(list)
        """For each KEY, the STEP and time of every call to /call/KEY/STEP."""
        self.welcomed: dict[str, float] = {}
        """For each code that was used in time, how many seconds after it was issued."""
        self.hung = self.codes_used_again = 0
        self._issued: dict[str, float] = {}

    def issue(self, codes: Iterable[str]) -> None:
        self._issued |= dict.fromkeys(codes, time.time())

    def answer(self, target: str, body: bytes) -> bytes:
        if target.startswith("/call/"):
            _, _, key, step = target.split("/")
            self.calls[key].append((step, time.time()))
            return b"{}"
        if target.startswith("/cgi-bin/gettoken?"):
            return json.dumps({"errcode": 0, "access_token": _TOKEN, "expires_in": 7200}).encode()
        if target == f"/cgi-bin/externalcontact/send_welcome_msg?access_token={_TOKEN}":
            return b'{"errcode":%d}' % self._welcome(json.loads(body)["welcome_code"])
        address = urlsplit(target)
        given = dict(parse_qsl(address.query)) | json.loads(body or b"{}")
        if address.path == "/cgi-bin/externalcontact/get":
            key = given["external_userid"]
            followers = [{"userid": employee_of(key), "createtime": int(self._issued.get(key, 1)), "tags": []}]
            profile = {"external_userid": key, "name": "张三", "type": 1}
            return json.dumps({"errcode": 0, "external_contact": profile, "follow_user": followers}).encode()
        if address.path == "/cgi-bin/user/get":
            return json.dumps({"errcode": 0, "userid": given["userid"], "name": "李四"}).encode()
        return b'{"errcode":%d}' % _NO_SUCH_CALL

    def hang(self, target: str, body: bytes) -> None:
        self.hung += 1

    def _welcome(self, code: str) -> int:
        age = time.time() - self._issued.get(code, 0)
        if code in self.welcomed:
            self.codes_used_again += 1
            return _CODE_USED
        if age > CODE_LASTS_S:
            return _BAD_CODE
        self.welcomed[code] = age
        return 0


class _Connection(asyncio.Protocol):
    def __init__(self, answer: Callable[[str, bytes], bytes | None]) -> None:
        self._answer = answer
        self._parser = httptools.HttpRequestParser(self)
        self._target = self._body = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_body(self, part: bytes) -> None:
        self._body += part

    def on_message_complete(self) -> None:
        if body := self._answer(self._target.decode(), self._body):
            self._transport.write(_ANSWER % (len(body), body))
        self._target = self._body = b""


@asynccontextmanager
async def serving() -> AsyncIterator[Sink]:
    sink, loop = Sink(), asyncio.get_running_loop()
    answering = await loop.create_server(lambda: _Connection(sink.answer), LOOPBACK, 0, backlog=1024)
    hanging = await loop.create_server(lambda: _Connection(sink.hang), LOOPBACK, 0, backlog=1024)
    sink.url, sink.hanging_url = (f"http://{LOOPBACK}:{s.sockets[0].getsockname()[1]}" for s in (answering, hanging))
    try:
        yield sink
    finally:
        answering.close()
        hanging.close()
