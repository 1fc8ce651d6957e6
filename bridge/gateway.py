"""The gateway's callbacks. It signs nothing, so the secret in the path is the only proof."""

import hmac

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from adapters.clock import now_ms
from adapters.mongo.inbox import Inbox
from adapters.services import Services
from adapters.wecom.gateway_events import read_gateway_callback
from bridge.body import read_body
from genjin.errors import NotFound


async def _receive(request: Request) -> Response:
    services: Services = request.app.state.services
    workspace, secret = request.path_params["workspace"], request.path_params["secret"]
    gateway = services.settings.workspace(workspace).gateway
    if not gateway or not hmac.compare_digest(secret.encode(), gateway.callback_secret.get_secret_value().encode()):
        raise NotFound("no gateway has this workspace and callback_secret")
    if events := read_gateway_callback(gateway, await read_body(request), now_ms()):
        await services.get(Inbox).store(workspace, events)
    return JSONResponse({"code": 0})


router = APIRouter()
router.add_route("/gateway/{workspace}/{secret}", _receive, methods=["POST"], include_in_schema=False)
