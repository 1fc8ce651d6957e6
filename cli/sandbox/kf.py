"""The API for customer service: messages, accounts, and who has each conversation."""

import re

from cli.sandbox.answers import require
from cli.sandbox.company import Company, new_id
from cli.sandbox.content import attachment_of, text_of
from genjin.durations import HOUR
from genjin.jsondata import JsonObject

NEW, WITH_BOT, QUEUED, WITH_AGENT, ENDED = range(5)
USUAL_AGENTS = ("li", "wang")

_CONVERSATION_LASTS = 48 * HOUR
_NEXT_STATES = {
    NEW: (WITH_BOT, QUEUED, WITH_AGENT),
    WITH_BOT: (QUEUED, WITH_AGENT),
    QUEUED: (WITH_AGENT,),
    WITH_AGENT: (WITH_AGENT, ENDED),
}
# Customer service has its own names for two fields of an attachment.
_USUAL_NAMES = {"thumb_media_id": "pic_media_id", "pagepath": "page"}


def conversation(company: Company, account: str, customer: str) -> JsonObject:
    """`state` and `agent`; `at`, when the customer last wrote; and `answers`, how many messages went since."""
    chat: JsonObject = {"at": 0, "answers": 0, "agent": None} | company.table(f"kf_chats/{account}").get(customer, {})
    if company.now() - chat["at"] >= _CONVERSATION_LASTS:
        return chat | {"state": ENDED, "agent": None}
    return {"state": WITH_AGENT if chat.get("human") else NEW} | chat


def change_conversation(company: Company, account: str, customer: str, **changes: object) -> None:
    company.put(f"kf_chats/{account}", customer, conversation(company, account, customer) | changes)


def _setup(company: Company, account: str) -> JsonObject:
    return dict(company.table("kf_setups").get(account) or {"agents": USUAL_AGENTS, "managed": True})


def _account(company: Company, body: JsonObject) -> str:
    account: str = body["open_kfid"]
    require(account in company.table("kf_accounts"), 95000)
    setup = _setup(company, account)
    require(setup["managed"], 48007)
    require(all(company.app_sees(agent) for agent in setup["agents"] if company.employs(agent)), 60030)
    return account


def _known_conversation(company: Company, account: str, customer: str) -> JsonObject:
    require(customer in company.table(f"kf_chats/{account}"), 40096)
    return conversation(company, account, customer)


def send_message(company: Company, body: JsonObject) -> JsonObject:
    account, customer, msgid = _account(company, body), body["touser"], body.get("msgid", new_id("kf"))
    require(re.fullmatch(r"[\w-]{1,32}", msgid, re.ASCII), 40058)
    require(msgid not in company.table(f"kf_sent/{account}"), 95033)
    chat = _known_conversation(company, account, customer)
    require(company.now() - chat["at"] < _CONVERSATION_LASTS, 95002)
    require(chat["state"] in (NEW, WITH_BOT), 95018)
    require(chat["answers"] < 5, 95001)
    text, attachments = text_of(body, 2048), []
    if (kind := body["msgtype"]) != "text":
        require(kind != "link" or body[kind].get("thumb_media_id"), 40007)
        fields = {_USUAL_NAMES.get(name, name): value for name, value in body[kind].items()}
        # WeCom has two codes for an expired upload, and does not say which call gives which. The sandbox uses both.
        attachments.append(attachment_of(company, {"msgtype": kind, kind: fields}, if_expired=40145))
    require(text or attachments, 44004)
    company.put(f"kf_sent/{account}", msgid, True)
    change_conversation(company, account, customer, answers=chat["answers"] + 1)
    company.deliver(customer, "kf", account, text, attachments=attachments, msgid=msgid)
    return {"msgid": msgid}


def read_messages(company: Company, body: JsonObject) -> JsonObject:
    account = _account(company, body)
    require("token" not in body or company.table("kf_tokens").get(body["token"], 0) > company.now(), 95007)
    messages, start = company.table(f"kf_messages/{account}"), int(body.get("cursor", 0))
    end = min(start + body.get("limit", 1000), len(messages))
    page = [messages[str(index)] for index in range(start, end)]
    return {"msg_list": page, "next_cursor": str(end), "has_more": int(end < len(messages))}


def read_state(company: Company, body: JsonObject) -> JsonObject:
    chat = _known_conversation(company, _account(company, body), body["external_userid"])
    return {"service_state": chat["state"], "servicer_userid": chat["agent"] or ""}


def change_state(company: Company, body: JsonObject) -> JsonObject:
    account, customer, state = _account(company, body), body["external_userid"], body["service_state"]
    chat = _known_conversation(company, account, customer)
    require(chat["state"] != ENDED, 95013)
    require(state in _NEXT_STATES[chat["state"]], 95016)
    agent = body["servicer_userid"] if state == WITH_AGENT else None
    require(agent is None or agent.lower() in map(str.lower, _setup(company, account)["agents"]), 95014)
    change_conversation(company, account, customer, state=state, agent=agent)
    return {"msg_code": new_id("kf")}


def list_accounts(company: Company, body: JsonObject) -> JsonObject:
    accounts = company.keys("kf_accounts")[body.get("offset", 0) :][: body.get("limit", 100)]
    listed = [{"open_kfid": account, "manage_privilege": _setup(company, account)["managed"]} for account in accounts]
    return {"account_list": listed}


def list_agents(company: Company, body: JsonObject) -> JsonObject:
    agents = _setup(company, _account(company, body))["agents"]
    return {"servicer_list": [{"userid": agent, "status": 0} for agent in agents]}


CALLS = {
    "kf/send_msg": send_message,
    "kf/sync_msg": read_messages,
    "kf/service_state/get": read_state,
    "kf/service_state/trans": change_state,
    "kf/account/list": list_accounts,
    "kf/servicer/list": list_agents,
}
