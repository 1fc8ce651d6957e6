"""The API for the app's messages and cards, and for group robots."""

import re

from cli.sandbox.company import AGENT_ID, Company, new_id, require
from cli.sandbox.customer_messages import text_of
from genjin.durations import HOUR, MINUTE, SECOND
from genjin.jsondata import JsonObject, digest


def _count_since(company: Company, to: str, span: int) -> int:
    return sum(company.now() - message["at"] < span for message in company.table(f"received/{to}").values())


def get_app(company: Company, body: JsonObject) -> JsonObject:
    require(int(body["agentid"]) == AGENT_ID, 301002)
    return {"agentid": AGENT_ID, "name": "sandbox", "close": 0}


def send_message(company: Company, body: JsonObject) -> JsonObject:
    require(body["agentid"] == AGENT_ID, 301002)
    require(body["msgtype"] in ("text", "template_card"), 40008)
    asked = body["touser"].lower().split("|")
    require(recipients := [name for name in asked if name and company.employs(name)], 81013)
    answer = {"msgid": new_id("app"), "invaliduser": "|".join(name for name in asked if name not in recipients)}
    if body.get("enable_duplicate_check") and company.table("requests").get(digest(body), 0) > company.now():
        return answer
    if card := body.get("template_card"):
        task_id, options = card["task_id"], [button["key"] for button in card["button_list"]]
        require(re.fullmatch(r"[\w@-]{1,128}", task_id, re.ASCII) and task_id not in company.table("cards"), 42014)
        require(0 < len(set(options)) == len(options) <= 6, 40058)
        answer["response_code"] = new_id("response")
        company.put("cards", task_id, {"taskId": task_id, "options": options, "closedAs": None})
        company.put("response_codes", answer["response_code"], {"card": task_id, "until": company.now() + 72 * HOUR})
        via, text, more = "card", card["main_title"]["title"], {"taskId": task_id, "options": options}
    else:
        require(body["text"]["content"], 44004)
        via, text, more = "app", body["text"]["content"].encode()[:2048].decode(errors="ignore"), {}
    company.put("requests", digest(body), company.now() + body.get("duplicate_check_interval", 1800) * SECOND)
    for name in recipients:
        if _count_since(company, name, MINUTE) < 30 and _count_since(company, name, HOUR) < 1000:
            company.deliver(name, via, None, text, **more)
    return answer


def update_card(company: Company, body: JsonObject) -> JsonObject:
    code = company.table("response_codes").get(body["response_code"], {})
    require(code.get("until", 0) > company.now(), 40058)
    company.put("response_codes", body["response_code"], {})
    card = company.table("cards")[code["card"]]
    company.put("cards", code["card"], card | {"closedAs": body["button"]["replace_name"]})
    return {}


def robot_send(company: Company, body: JsonObject) -> JsonObject:
    require(body.get("key"), 93000)
    require(text := text_of(body, 2048), 44004)
    require(_count_since(company, robot := f"robot:{body['key']}", MINUTE) < 20, 45009)
    company.deliver(robot, "robot", None, text)
    return {}


CALLS = {
    "agent/get": get_app,
    "message/send": send_message,
    "message/update_template_card": update_card,
    "webhook/send": robot_send,
}
