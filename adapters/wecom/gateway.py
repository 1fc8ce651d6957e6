"""Sending through the wecomapi gateway, which is not Tencent's."""

from adapters.http.bodies import json_body
from adapters.http.request import BeforeSend, Request, read_url
from adapters.services import Services
from adapters.wecom.client import WeComClient
from adapters.wecom.settings import GatewaySettings
from genjin.durations import parse_duration
from genjin.errors import PermanentError, UnknownOutcome
from genjin.jsondata import JsonObject

_BAD_RECIPIENT = "-2003"


async def send_text(
    services: Services,
    workspace: str,
    employee: str | None,
    to: str,
    text: str,
    *,
    before_send: BeforeSend | None = None,
) -> JsonObject:
    if (gateway := services.settings.workspace(workspace).gateway) is None:
        raise PermanentError(
            "not_configured", f"no gateway is set up: add [workspaces.{workspace}.gateway] to settings"
        )
    body = {"method": "/msg/sendText", "params": {"guid": _device(gateway, employee), "toId": to, "content": text}}
    request = Request(
        method="POST",
        url=read_url(gateway.url, "gateway.url"),
        headers={gateway.token_header: gateway.token.get_secret_value()},
        body=json_body(body),
        timeout_ms=parse_duration(gateway.timeout),
        before_send=before_send,
    )
    answer = await services.get(WeComClient).ask(request, peer="the gateway", repeatable=False)
    code, data = answer.get("code"), answer.get("data")
    if isinstance(data, dict) and data.get("isSendSuccess") == 1:
        return {"messageId": str(data["msgUniqueIdentifier"])} if data.get("msgUniqueIdentifier") else {}
    if _BAD_RECIPIENT in str(answer.get("msg")):
        raise PermanentError("gateway_recipient", f"the gateway knows no contact or room {to}: its ids are its own")
    if isinstance(data, dict) and data.get("isSendSuccess") == 0:
        raise PermanentError("gateway_not_sent", "the gateway did not send it: check that the account is logged in")
    if isinstance(code, int) and code not in (0, 200):
        reason = f"the gateway refused with code {code}: check its token, and that the account is logged in"
        raise PermanentError(f"gateway_{code}", reason)
    raise UnknownOutcome("bad_answer", "the gateway's answer does not say whether the message was sent")


def _device(gateway: GatewaySettings, employee: str | None) -> str:
    devices = {name.lower(): guid for name, guid in gateway.accounts.items()}
    if employee is None and len(devices) == 1:
        return next(iter(devices.values()))
    if employee is None:
        raise PermanentError("bad_argument", "the gateway has several accounts: give employeeId")
    if employee.lower() not in devices:
        raise PermanentError("not_configured", f"add {employee}'s device to the gateway's `accounts` in settings")
    return devices[employee.lower()]
