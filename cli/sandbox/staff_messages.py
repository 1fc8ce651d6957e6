"""The API for the app's messages and cards, and for group robots."""

import re

from cli.sandbox.answers import require
from cli.sandbox.company import AGENT_ID, Company, new_id
from cli.sandbox.content import text_of
from cli.sandbox.tasks import WECOM_ZONE
from genjin.durations import HOUR, MINUTE, SECOND
from genjin.jsondata import JsonObject, digest
from genjin.times import from_ms

_A_DAY_FOR_EACH_ACCOUNT = 200


def _count_within(company: Company, to: str, span: int) -> int:
    return sum(message["via"] != "reminder" for message in company.received_since(to, company.now() - span))


def _count_towards_daily_limit(company: Company, recipients: int) -> None:
    today = str(from_ms(company.now()).astimezone(WECOM_ZONE).date())
    count = company.table("app_messages").get(today, 0) + recipients
    require(count <= _A_DAY_FOR_EACH_ACCOUNT * company.rules.account_limit, 45009)
    company.put("app_messages", today, count)


def get_app(company: Company, body: JsonObject) -> JsonObject:
    require(int(body["agentid"]) == AGENT_ID, 301002)
    return {"agentid": AGENT_ID, "name": "sandbox", "close": 0}


def send_message(company: Company, body: JsonObject) -> JsonObject:
    require(body["agentid"] == AGENT_ID, 301002)
    require(body["msgtype"] in ("text", "template_card"), 40008)
    asked = body["touser"].lower().split("|")
    require(recipients := [name for name in asked if name and company.app_sees(name)], 81013)
    answer = {"msgid": new_id("app"), "invaliduser": "|".join(name for name in asked if name not in recipients)}
    if body.get("enable_duplicate_check") and company.table("requests").get(digest(body), 0) > company.now():
        return answer
    _count_towards_daily_limit(company, len(recipients))
    if card := body.get("template_card"):
        answer["response_code"] = new_id("response")
        shown = _add_card(company, card, answer["response_code"])
    else:
        require(body["text"]["content"], 44004)
        shown = {"via": "app", "text": body["text"]["content"].encode()[:2048].decode(errors="ignore")}
    company.put("requests", digest(body), company.now() + body.get("duplicate_check_interval", 1800) * SECOND)
    for name in recipients:
        # What is over an employee's limit is dropped, and the answer does not say so.
        if _count_within(company, name, MINUTE) < 30 and _count_within(company, name, HOUR) < 1000:
            company.deliver(name, sender=None, **shown)
    return answer


def _add_card(company: Company, card: JsonObject, response_code: str) -> JsonObject:
    """The card as the employee sees it. What is over the advised lengths does not fit on it."""
    task_id, options = card["task_id"], [button["key"] for button in card["button_list"]]
    require(re.fullmatch(r"[\w@-]{1,128}", task_id, re.ASCII) and task_id not in company.table("cards"), 42014)
    require(0 < len(set(options)) == len(options) <= 6, 40058)
    company.put("cards", task_id, {"taskId": task_id, "options": options, "closedAs": None})
    company.put("response_codes", response_code, {"card": task_id, "until": company.now() + 72 * HOUR})
    return {
        "via": "card",
        "text": card["main_title"]["title"][:36],
        "description": card.get("sub_title_text", "")[:160],
        "buttons": [button["text"][:10] for button in card["button_list"]],
        "taskId": task_id,
        "options": options,
    }


def update_card(company: Company, body: JsonObject) -> JsonObject:
    code = company.table("response_codes").get(body["response_code"], {})
    require(code.get("until", 0) > company.now(), 60140)
    company.put("response_codes", body["response_code"], {})
    card = company.table("cards")[code["card"]]
    company.put("cards", code["card"], card | {"closedAs": body["button"]["replace_name"]})
    return {}


def robot_send(company: Company, body: JsonObject) -> JsonObject:
    require(body.get("key"), 93000)
    require(text := text_of(body, 2048), 44004)
    require(_count_within(company, robot := f"robot:{body['key']}", MINUTE) < 20, 45009)
    company.deliver(robot, "robot", None, text)
    return {}


CALLS = {
    "agent/get": get_app,
    "message/send": send_message,
    "message/update_template_card": update_card,
    "webhook/send": robot_send,
}
