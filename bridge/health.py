"""For operators, on the bridge and on a worker's metrics port: `/healthz`, `/readyz` and `/metrics`."""

import asyncio
from collections.abc import Awaitable, Callable

from fastapi import APIRouter, Request
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, generate_latest
from pymongo.errors import PyMongoError
from starlette.responses import JSONResponse, Response

from adapters.mongo.connection import Mongo
from adapters.services import Services
from adapters.temporal import Temporal
from engine.reports.metrics import Metrics
from genjin.errors import GenjinError
from genjin.jsondata import JsonObject

_PATIENCE_S = 2


async def _answers(ping: Awaitable[None]) -> bool:
    try:
        await asyncio.wait_for(ping, _PATIENCE_S)
    except (GenjinError, PyMongoError, TimeoutError):
        return False
    return True


def health_router(services: Services, own_checks: Callable[[], JsonObject]) -> APIRouter:
    """A check of the process's own that is False makes it not ready. Other values are only shown."""
    router = APIRouter(include_in_schema=False)

    @router.get("/healthz")
    async def healthz() -> JSONResponse:
        return JSONResponse({"alive": True})

    @router.get("/readyz")
    async def readyz(request: Request) -> JSONResponse:
        checks: JsonObject = {"mongo": await _answers(services.get(Mongo).ping())}
        # A load balancer must keep sending callbacks while Temporal or RabbitMQ is away.
        if request.query_params.get("for") != "events":
            checks |= {"temporal": await _answers(services.get(Temporal).ping())} | own_checks()
        ready = all(check is not False for check in checks.values())
        return JSONResponse({"ready": ready, **checks}, status_code=200 if ready else 503)

    @router.get("/metrics")
    async def metrics() -> Response:
        await (deployment := services.get(Metrics)).refresh()
        return Response(generate_latest(REGISTRY) + generate_latest(deployment), media_type=CONTENT_TYPE_LATEST)

    return router
