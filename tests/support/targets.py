"""A webhook target on loopback that records what it is sent.

async with target() as hook:
    hook.answer("/flaky", 503, 503, {"ok": True})   # one answer a call; the last repeats
    ...call hook.url + "/flaky"...
    assert len(hook.at("/flaky")) == 3

An answer is a status, a JSON value, a Starlette response, or a function (async or not) from the call to one of these.
A path with no answers gets 200 `{"ok": true}`.
"""

import inspect
import json
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from email.parser import BytesParser
from email.policy import HTTP
from urllib.parse import parse_qsl

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from tests.support.serving import serve


@dataclass
class Received:
    method: str
    path: str
    query: str
    """As it was sent, with its escapes."""
    headers: Headers
    body: bytes
    time: float = field(default_factory=time.time)

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode(), keep_blank_values=True))

    @property
    def parts(self):
        """The parts of a multipart body, by field name."""
        message = BytesParser(policy=HTTP).parsebytes(
            f"Content-Type: {self.headers['content-type']}\r\n\r\n".encode() + self.body
        )
        return {part.get_param("name", header="content-disposition"): part for part in message.iter_parts()}


class Target:
    def __init__(self):
        self.url = ""
        self.calls = []
        self._answers = {}

    def answer(self, path, *answers):
        self._answers[path] = list(answers)

    def reset(self):
        self.calls, self._answers = [], {}

    def at(self, path):
        return [call for call in self.calls if call.path == path]

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        try:
            body = await request.body()
        except ClientDisconnect:
            return
        call = Received(request.method, scope["path"], scope["query_string"].decode(), request.headers, body)
        self.calls.append(call)
        answers = self._answers.get(call.path, [{"ok": True}])
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if callable(answer) and not isinstance(answer, Response):
            answer = answer(call)
            answer = await answer if inspect.isawaitable(answer) else answer
        if not isinstance(answer, Response):
            answer = Response(status_code=answer) if isinstance(answer, int) else JSONResponse(answer)
        await answer(scope, receive, send)


@asynccontextmanager
async def target():
    hook = Target()
    async with serve(hook) as hook.url:
        yield hook
