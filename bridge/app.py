"""The bridge's HTTP routes, and the status that each kind of error gets."""

from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Request
from opentelemetry.trace import SpanKind
from pymongo.errors import PyMongoError
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from adapters import tracing
from adapters.amqp.consumer import Consumer
from adapters.background import report
from adapters.services import Services
from bridge import api, api_docs, gateway, wecom
from bridge.health import health_router
from genjin.durations import MINUTE, SECOND
from genjin.errors import Conflict, GenjinError, InvalidInput, NotFound, TooLarge
from genjin.jsondata import JsonObject

_STUCK_DELIVERY = MINUTE
_REFUSED = (GenjinError, PyMongoError, ClientDisconnect)
_STATUS = ((TooLarge, 413), (InvalidInput, 400), (ClientDisconnect, 400), (NotFound, 404), (Conflict, 409))


def make_app(services: Services, consumer: Consumer) -> ASGIApp:
    def queue_checks() -> JsonObject:
        oldest = consumer.oldest_unsettled
        return {"queue": consumer.consuming and oldest < _STUCK_DELIVERY, "oldestUnsettledSeconds": oldest / SECOND}

    app = bare_app(gateway.router, api.router, api_docs.router, health_router(services, queue_checks))
    app.state.services = services

    async def bridge(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") not in ("GET", "POST") or not scope["path"].startswith(wecom.PREFIX):
            return await app(scope, receive, send)
        # Callbacks come in floods, and the framework's middleware would be a quarter of their cost.
        request = Request(scope, receive)
        try:
            response = await wecom.receive_callback(services, request)
        except _REFUSED as error:
            response = await _refuse(request, error)
        return await response(scope, receive, send)

    return _traced(bridge) if tracing.is_on() else bridge


def bare_app(*routers: APIRouter) -> FastAPI:
    # FastAPI's documentation pages load scripts from other hosts, so the bridge has one of its own.
    app = FastAPI(title="genjin", version=version("genjin"), docs_url=None, redoc_url=None)
    for router in routers:
        app.include_router(router)
    for kind in _REFUSED:
        app.add_exception_handler(kind, _refuse)
    return app


def _traced(app: ASGIApp) -> ASGIApp:
    async def traced(scope: Scope, receive: Receive, send: Send) -> None:
        # Only the path's first part is named, since the gateway's secret is further along.
        way_in = scope.get("path", "").removeprefix("/").partition("/")[0]
        if scope.get("method") != "POST" or way_in not in ("wecom", "gateway", "v1"):
            return await app(scope, receive, send)
        with tracing.span(f"POST /{way_in}", SpanKind.SERVER, Headers(scope=scope).get("traceparent")):
            return await app(scope, receive, send)

    return traced


async def _refuse(request: Request, error: Exception) -> JSONResponse:
    status = next((status for kind, status in _STATUS if isinstance(error, kind)), 503)
    if status == 503:
        report("request.unavailable", error)
    detail = "MongoDB does not answer: try again" if isinstance(error, PyMongoError) else str(error)
    return JSONResponse({"error": detail}, status_code=status)
