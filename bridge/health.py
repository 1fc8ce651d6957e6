"""`/healthz` says that the process is alive, and `/readyz` that it can do its work."""

import asyncio
from collections.abc import Awaitable

from fastapi import APIRouter, Request
from pymongo.errors import PyMongoError
from starlette.responses import JSONResponse

from adapters.amqp.consumer import Consumer
from adapters.mongo.connection import Mongo
from adapters.services import Services
from adapters.temporal import Temporal
from genjin.errors import GenjinError

router = APIRouter(include_in_schema=False)

_PATIENCE_S = 2
_STUCK_DELIVERY_S = 60


async def answers(ping: Awaitable[None]) -> bool:
    try:
        await asyncio.wait_for(ping, _PATIENCE_S)
    except (GenjinError, PyMongoError, TimeoutError):
        return False
    return True


@router.get("/healthz")
async def healthz() -> JSONResponse:
    return JSONResponse({"alive": True})


@router.get("/readyz")
async def readyz(request: Request) -> JSONResponse:
    """With `?for=events` only MongoDB counts: a load balancer must keep sending callbacks while Temporal is away."""
    services: Services = request.app.state.services
    consumer: Consumer = request.app.state.consumer
    checks = {"mongo": await answers(services.get(Mongo).ping())}
    if request.query_params.get("for") != "events":
        checks["temporal"] = await answers(services.get(Temporal).ping())
        checks["queue"] = consumer.consuming and consumer.oldest_unsettled_s < _STUCK_DELIVERY_S
    ready = all(checks.values())
    body = {"ready": ready, **checks, "oldestUnsettledSeconds": round(consumer.oldest_unsettled_s, 3)}
    return JSONResponse(body, status_code=200 if ready else 503)
