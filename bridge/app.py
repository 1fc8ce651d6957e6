"""The bridge's HTTP routes, and the status that each kind of error gets."""

from importlib.metadata import version

from fastapi import FastAPI, Request
from pymongo.errors import PyMongoError
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse

from adapters.amqp.consumer import Consumer
from adapters.background import report
from adapters.services import Services
from bridge import api, health
from genjin.errors import Conflict, GenjinError, InvalidInput, NotFound, TooLarge

_STATUS = ((TooLarge, 413), (InvalidInput, 400), (ClientDisconnect, 400), (NotFound, 404), (Conflict, 409))


def make_app(services: Services, consumer: Consumer) -> FastAPI:
    # The documentation pages load scripts from other hosts, so only the OpenAPI document is served.
    app = FastAPI(title="genjin", version=version("genjin"), docs_url=None, redoc_url=None)
    app.state.services, app.state.consumer = services, consumer
    for router in (api.router, health.router):
        app.include_router(router)
    for kind in (GenjinError, PyMongoError, ClientDisconnect):
        app.add_exception_handler(kind, _refuse)
    return app


async def _refuse(request: Request, error: Exception) -> JSONResponse:
    status = next((status for kind, status in _STATUS if isinstance(error, kind)), 503)
    if status == 503:
        report("request.unavailable", error)
    detail = "MongoDB does not answer: try again" if isinstance(error, PyMongoError) else str(error)
    return JSONResponse({"error": detail}, status_code=status)
