"""The sandbox over HTTP: WeCom's API under /cgi-bin, and the controls under /sandbox."""

import asyncio
import inspect
from collections.abc import Callable

from pydantic import ValidationError, validate_call
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from adapters.clock import now_ms
from cli.sandbox import contacts, customer_messages, gateway, kf, staff_messages
from cli.sandbox.company import SECRET, Company, Refusal, new_id, require
from cli.sandbox.controls import Controls
from genjin.durations import SECOND
from genjin.errors import GenjinError, InvalidInput
from genjin.jsondata import JsonObject, explain, parse_json

_TOKEN_SECONDS = 7200
_READS = {"settings", "received", "tasks", "calls", "callbacks", "cards"}
_CONTROLS = {name for name in vars(Controls) if not name.startswith("_")} - {"close"}


def _issue_token(company: Company, body: JsonObject) -> JsonObject:
    require(body.get("corpid") == company.corp_id, 40013)
    require(body.get("corpsecret") == SECRET, 40001)
    company.put("tokens", token := new_id("access"), company.now() + _TOKEN_SECONDS * SECOND)
    return {"access_token": token, "expires_in": _TOKEN_SECONDS}


_CALLS: dict[str, Callable[[Company, JsonObject], JsonObject]] = {
    "gettoken": _issue_token,
    **customer_messages.CALLS,
    **contacts.CALLS,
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
        fault = self._fault_for(path, body)
        try:
            if path not in _WITHOUT_TOKEN:
                require(token, 41001)
                require(token in self.company.table("tokens"), 40014)
                require(self.company.table("tokens")[token] > self.company.now(), 42001)
            require(not fault.get("errcode"), fault.get("errcode", 0))
            answer: JsonObject = {"errcode": 0, "errmsg": "ok"} | _CALLS[path](self.company, body)
        except Refusal as refusal:
            answer = {"errcode": refusal.errcode, "errmsg": "refused by the sandbox"}
        except (KeyError, TypeError, AttributeError, ValueError):
            answer = {"errcode": 40058, "errmsg": "a parameter is missing or of the wrong type"}
        # Someone may point real settings at the sandbox, and the record is kept in a file.
        body.pop("corpsecret", None)
        return await self._answer(path, body, fault, answer["errcode"], answer)

    async def _gateway(self, request: Request) -> Response:
        body = await _arguments(request)
        fault, token = self._fault_for("gateway", body), request.headers.get("WECOM-TOKEN")
        answer = {"code": fault["errcode"]} if fault.get("errcode") else gateway.answer(self.company, token, body)
        return await self._answer("gateway", body, fault, answer["code"], answer)

    async def _answer(self, path: str, body: JsonObject, fault: JsonObject, code: int, answer: JsonObject) -> Response:
        outcome = {"errcode": code, "lost": bool(fault.get("lose"))}
        self.company.append("calls", {"path": path, "body": body, "at": now_ms(), **outcome})
        if fault.get("delay"):
            await asyncio.sleep(fault["delay"])
        return Response(status_code=502) if fault.get("lose") else JSONResponse(answer)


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
