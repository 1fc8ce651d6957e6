"""For operators, on the bridge and on a worker's metrics port: `/healthz`, `/readyz` and `/metrics`."""

from collections.abc import Awaitable, Callable

from fastapi import APIRouter, Request
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, Gauge, generate_latest
from pymongo.errors import PyMongoError
from starlette.responses import JSONResponse, Response

from adapters.clock import timeout
from adapters.mongo.connection import Mongo
from adapters.services import Services
from engine.reports.metrics import Metrics
from engine.runtime.binding import BindingCheck
from genjin.durations import SECOND
from genjin.errors import GenjinError
from genjin.jsondata import JsonObject

_PATIENCE = 2 * SECOND

_READY = Gauge("genjin_ready", "1 while a worker is `polling`, or a bridge keeps up with its `queue`", ["check"])


async def _problem_with(probe: Awaitable[object]) -> str | None:
    try:
        async with timeout(_PATIENCE):
            await probe
    except GenjinError as error:
        return str(error)
    except PyMongoError, TimeoutError:
        return "MongoDB or Temporal does not answer, or refuses to write"
    return None


def health_router(services: Services, own_checks: Callable[[], JsonObject]) -> APIRouter:
    """A check of the process's own that is False makes it not ready. Other values are only shown."""
    router = APIRouter(include_in_schema=False)

    @router.get("/healthz")
    async def healthz() -> JSONResponse:
        return JSONResponse({"alive": True})

    @router.get("/readyz")
    async def readyz(request: Request) -> JSONResponse:
        problems = {"mongo": await _problem_with(services.get(Mongo).require_writable())}
        # A load balancer must keep sending callbacks while Temporal or RabbitMQ is away.
        if is_whole := request.query_params.get("for") != "events":
            problems["temporal"] = await _problem_with(services.get(BindingCheck).verify_namespace())
        checks: JsonObject = {name: problem is None for name, problem in problems.items()}
        checks |= own_checks() if is_whole else {}
        if reasons := list(dict.fromkeys(filter(None, problems.values()))):
            checks["problems"] = reasons
        ready = all(check is not False for check in checks.values())
        return JSONResponse({"ready": ready, **checks}, status_code=200 if ready else 503)

    @router.get("/metrics")
    async def metrics() -> Response:
        for name, value in own_checks().items():
            if isinstance(value, bool):
                _READY.labels(name).set(value)
        await (deployment := services.get(Metrics)).refresh()
        return Response(generate_latest(REGISTRY) + generate_latest(deployment), media_type=CONTENT_TYPE_LATEST)

    return router
