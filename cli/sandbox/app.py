"""The sandbox over HTTP: WeCom's API under /cgi-bin, its login pages, and the controls under /sandbox."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack

from pydantic import ValidationError, validate_call
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from adapters.clock import now_ms, sleep
from cli.sandbox import (
    contacts,
    content,
    customer_messages,
    gateway,
    kf,
    links,
    login,
    staff_messages,
    tasks,
    transfers,
)
from cli.sandbox.answers import Refusal, require
from cli.sandbox.company import SECRET, Company, new_id
from cli.sandbox.controls import Controls
from cli.sandbox.controls.calls import Fault
from genjin.durations import HOUR, SECOND
from genjin.errors import GenjinError, InvalidInput
from genjin.jsondata import JsonObject, explain, parse_json

_TOKEN_LASTS = 2 * HOUR
_READS = {"settings", "received", "tasks", "calls", "call_counts", "callbacks", "cards", "kf_conversation"}
_CONTROLS = {name for name in dir(Controls) if not name.startswith("_")} - {"close", "before", "after"}


def _issue_token(company: Company, body: JsonObject) -> JsonObject:
    require(body.get("corpid") == company.corp_id, 40013)
    require(body.get("corpsecret") == SECRET, 40001)
    company.put("tokens", token := new_id("access"), company.now() + _TOKEN_LASTS)
    return {"access_token": token, "expires_in": _TOKEN_LASTS // SECOND}


_CALLS: dict[str, Callable[[Company, JsonObject], JsonObject]] = {
    "gettoken": _issue_token,
    **content.CALLS,
    **customer_messages.CALLS,
    **tasks.CALLS,
    **contacts.CALLS,
    **transfers.CALLS,
    **links.CALLS,
    **login.CALLS,
    **staff_messages.CALLS,
    **kf.CALLS,
}
_WITHOUT_TOKEN = {"gettoken", "webhook/send"}


class Sandbox(Controls):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        area, _, name = scope["path"].removeprefix("/").partition("/")
        try:
            if area == "cgi-bin" and name in _CALLS:
                response = await self._api(name, request)
            elif scope["path"] in login.ADDRESSES:
                response = login.authorize(self.company, scope["path"], request.query_params)
            elif area == "gateway":
                response = await self._gateway(request)
            elif area == "sandbox" and name in (_CONTROLS if request.method == "POST" else _READS):
                response = await self._control(name, request)
            else:
                response = JSONResponse({"error": f"the sandbox has no {request.method} {scope['path']}"}, 404)
        except ClientDisconnect:
            return
        except GenjinError as error:
            response = JSONResponse({"error": str(error)}, 400)
        await response(scope, receive, send)

    async def _control(self, name: str, request: Request) -> Response:
        here = {"url": str(request.base_url).rstrip("/")} if name == "settings" else {}
        try:
            result = validate_call(getattr(self, name))(**here | await _arguments(request))
            return JSONResponse(await result if inspect.isawaitable(result) else result)
        except ValidationError as error:
            raise InvalidInput(explain(error)) from None

    async def _api(self, path: str, request: Request) -> Response:
        body = await _arguments(request)
        token = body.pop("access_token", None)
        # Someone may point real settings at the sandbox, and the calls are kept in a file.
        call = {"path": path, "body": {name: value for name, value in body.items() if name != "corpsecret"}}
        await self._run_hooks(self._hooks_before, call)
        fault = self._fault_for(path, body)
        with ExitStack() as running:
            try:
                self._check_token(path, token)
                running.enter_context(self._limits.admitted(path, body, self.company.now()))
                require(not fault.errcode, fault.errcode)
                answer: JsonObject = {"errcode": 0, "errmsg": "ok"} | _CALLS[path](self.company, body)
            except Refusal as refusal:
                answer = {"errcode": refusal.errcode, "errmsg": "refused by the sandbox"}
            except KeyError, TypeError, AttributeError, ValueError:
                answer = {"errcode": 40058, "errmsg": "a parameter is missing or of the wrong type"}
            return await self._answer(call, fault, answer["errcode"], answer)

    def _check_token(self, path: str, token: str | None) -> None:
        if path not in _WITHOUT_TOKEN:
            require(token, 41001)
            require(token in self.company.table("tokens"), 40014)
            require(self.company.table("tokens")[str(token)] > self.company.now(), 42001)

    async def _gateway(self, request: Request) -> Response:
        body = await _arguments(request)
        call = {"path": "gateway", "body": body}
        await self._run_hooks(self._hooks_before, call)
        fault, token = self._fault_for("gateway", body), request.headers.get("WECOM-TOKEN")
        answer = {"code": fault.errcode} if fault.errcode else gateway.answer(self.company, token, body)
        return await self._answer(call, fault, answer["code"], answer)

    async def _answer(self, call: JsonObject, fault: Fault, errcode: int, answer: JsonObject) -> Response:
        call = call | {"at": now_ms(), "errcode": errcode, "lost": fault.lose}
        self._record(call)
        await self._run_hooks(self._hooks_after, call | {"answer": answer})
        if delay := fault.delay_ms + self._limits.of(call["path"])["latency_ms"]:
            await sleep(delay)
        return Response(status_code=502) if fault.lose else JSONResponse(answer)


async def _arguments(request: Request) -> JsonObject:
    query: JsonObject = dict(request.query_params)
    if request.headers.get("content-type", "").startswith("multipart/"):
        async with request.form() as form:
            file = form.get("media")
            return query | ({"name": file.filename, "size": file.size} if isinstance(file, UploadFile) else {})
    body = parse_json(await request.body() or b"{}", "the body")
    if not isinstance(body, dict):
        raise InvalidInput("the body is a JSON object")
    return body | query
