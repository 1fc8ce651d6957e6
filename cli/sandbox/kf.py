"""The API for customer service."""

import re

from cli.sandbox.company import Company, new_id, require
from cli.sandbox.customer_messages import attachment_of, text_of
from genjin.durations import HOUR
from genjin.jsondata import JsonObject

_OWN_NAMES = {"thumb_media_id": "pic_media_id", "pagepath": "page"}


def send_message(company: Company, body: JsonObject) -> JsonObject:
    account, customer, msgid = body["open_kfid"], body["touser"], body.get("msgid", new_id("kf"))
    require(account in company.table("kf_accounts"), 95000)
    require(re.fullmatch(r"[\w-]{1,32}", msgid, re.ASCII), 40058)
    require(msgid not in company.table(f"kf_sent/{account}"), 95033)
    chat = company.table(f"kf_chats/{account}").get(customer, {})
    require(chat, 40096)
    require(not chat["human"], 95018)
    require(company.now() - chat["at"] < 48 * HOUR, 95002)
    require(chat["answers"] < 5, 95001)
    text, attachments = text_of(body, 2048), []
    if (kind := body["msgtype"]) != "text":
        fields = {_OWN_NAMES.get(name, name): value for name, value in body[kind].items()}
        attachments.append(attachment_of(company, {"msgtype": kind, kind: fields}))
    require(text or attachments, 44004)
    company.put(f"kf_sent/{account}", msgid, True)
    company.put(f"kf_chats/{account}", customer, chat | {"answers": chat["answers"] + 1})
    company.deliver(customer, "kf", account, text, attachments=attachments, msgid=msgid)
    return {"msgid": msgid}


def read_messages(company: Company, body: JsonObject) -> JsonObject:
    require(body["open_kfid"] in company.table("kf_accounts"), 95000)
    require("token" not in body or company.table("kf_tokens").get(body["token"], 0) > company.now(), 95007)
    messages, start = company.table(f"kf_messages/{body['open_kfid']}"), int(body.get("cursor", 0))
    end = min(start + body.get("limit", 1000), len(messages))
    page = [messages[str(index)] for index in range(start, end)]
    return {"msg_list": page, "next_cursor": str(end), "has_more": int(end < len(messages))}


def list_accounts(company: Company, body: JsonObject) -> JsonObject:
    accounts = list(company.table("kf_accounts"))[body.get("offset", 0) :][: body.get("limit", 100)]
    return {"account_list": [{"open_kfid": account} for account in accounts]}


CALLS = {"kf/send_msg": send_message, "kf/sync_msg": read_messages, "kf/account/list": list_accounts}
