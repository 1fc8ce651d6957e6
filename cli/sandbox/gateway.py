"""The gateway's one address. Its vendor publishes no error codes, so all but -2003 are the sandbox's own."""

from cli.sandbox.company import Company, new_id
from genjin.jsondata import JsonObject

TOKEN = "sandbox-gateway-token"


def answer(company: Company, token: str | None, body: JsonObject) -> JsonObject:
    params = body.get("params", {})
    if token != TOKEN:
        return {"code": 401, "msg": "wrong token"}
    if body.get("method") != "/msg/sendText" or not params.get("guid") or not params.get("content"):
        return {"code": 400, "msg": "wrong method or params"}
    if not str(params.get("toId")).isdecimal():
        return {"code": 500, "msg": "send failed: -2003"}
    company.deliver(str(params["toId"]), "gateway", params["guid"], params["content"])
    return {"code": 0, "msg": "成功", "data": {"isSendSuccess": 1, "msgUniqueIdentifier": new_id("sent")}}
