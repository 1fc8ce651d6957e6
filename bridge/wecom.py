"""WeCom's URL check and callbacks. A callback is answered once its events are stored."""

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from adapters.mongo.inbox import Inbox
from adapters.services import Services
from adapters.wecom.callbacks import answer_url_check, read_callback
from adapters.wecom.events import KF_NOTICE, KF_TOKEN
from adapters.wecom.kf_accounts import KfAccounts
from adapters.wecom.transfers import came_by_transfer
from bridge.body import read_body
from genjin.errors import NotFound
from genjin.events import key_text

PREFIX = "/wecom/"


async def receive_callback(services: Services, request: Request) -> Response:
    workspace = request.scope["path"].removeprefix(PREFIX).removesuffix("/")
    if (app := services.settings.workspace(workspace).wecom) is None:
        raise NotFound("no workspace of this name has a wecom table in the settings")
    if request.method != "POST":
        return PlainTextResponse(answer_url_check(app, request.query_params))
    events = read_callback(app, request.query_params, await read_body(request))
    for event in events:
        if event.type == "friend.added":
            event.data["transferred"] = await came_by_transfer(services, workspace, event)
        elif event.type == KF_NOTICE and (account := key_text(event.data.get("OpenKfId"))):
            await services.get(KfAccounts).read_soon(workspace, account, event.time, event.private.get(KF_TOKEN))
    await services.get(Inbox).store(workspace, events)
    return Response()
