"""The API for welcomes, mass-send tasks and the media that they carry."""

from typing import Any

from cli.sandbox.company import Company, new_id, require
from genjin.durations import DAY, SECOND
from genjin.jsondata import JsonObject

_WELCOME_MS = 20 * SECOND
_MEDIA_MS = 3 * DAY
_TASKS_A_MONTH = 30
_MEGABYTES = {"image": 10, "voice": 2, "video": 10, "file": 20}
_NEEDS = {
    "image": ("media_id",),
    "video": ("media_id",),
    "file": ("media_id",),
    "link": ("title", "url"),
    "miniprogram": ("title", "pic_media_id", "appid", "page"),
}


def paged(name: str, items: list[Any], body: JsonObject, most: int) -> JsonObject:
    start, size = int(body.get("cursor") or 0), int(body.get("limit") or most)
    require(size <= most, 40058)
    return {name: items[start : start + size], "next_cursor": str(start + size) if start + size < len(items) else ""}


def text_of(body: JsonObject, most_bytes: int) -> str:
    text: str = body.get("text", {}).get("content", "")
    require(len(text.encode()) <= most_bytes, 45002)
    return text


def attachment_of(company: Company, given: JsonObject) -> JsonObject:
    kind = given.get("msgtype", "")
    require(kind in _NEEDS and all(given.get(kind, {}).get(field) for field in _NEEDS[kind]), 41064)
    shown: JsonObject = {"kind": kind, **given[kind]}
    if media_id := shown.get("media_id") or shown.get("pic_media_id"):
        media = company.table("media").get(media_id, {})
        require(media and company.now() - media["at"] < _MEDIA_MS, 40007)
        shown |= {"name": media["name"], "size": media["size"]}
    return shown


def _message(company: Company, body: JsonObject) -> JsonObject:
    text, attachments = text_of(body, 4000), body.get("attachments", [])
    require(text or attachments, 40063)
    require(len(attachments) <= 9, 41065)
    return {"text": text, "attachments": [attachment_of(company, given) for given in attachments]}


def upload(company: Company, body: JsonObject) -> JsonObject:
    require(body.get("type") in _MEGABYTES, 40004)
    require(body.get("name") and body["size"] > 5, 44001)
    require(body["size"] <= _MEGABYTES[body["type"]] << 20, 45001)
    company.put("media", media_id := new_id("media"), {"name": body["name"], "size": body["size"], "at": company.now()})
    return {"type": body["type"], "media_id": media_id, "created_at": str(company.now() // SECOND)}


def send_welcome(company: Company, body: JsonObject) -> JsonObject:
    code = company.table("welcome_codes").get(body["welcome_code"], {})
    require(code and company.now() - code["at"] <= _WELCOME_MS, 41050)
    require(not code["used"], 41051)
    message = _message(company, body)
    company.put("welcome_codes", body["welcome_code"], code | {"used": True})
    company.deliver(code["customer"], "welcome", code["employee"], **message)
    return {}


def create_task(company: Company, body: JsonObject) -> JsonObject:
    message, sender = _message(company, body), body.get("sender", "")
    require(not sender or company.employs(sender), 60111)
    if is_group := body.get("chat_type") == "group":
        require(sender, 40063)
        asked = body.get("chat_id_list") or list(company.table("groups"))
        holders = {group: sender for group in asked if company.table("groups").get(group)}
    else:
        asked = body.get("external_userid") or list(company.table(f"customers/{sender.lower()}"))
        holders = {customer: holder for customer in asked if (holder := _holder(company, customer, sender))}
    require(holders, 41048)
    task = {"msgid": new_id("msg"), "status": "waiting", "at": company.now(), "group": is_group, **message}
    company.put("tasks", task["msgid"], task | {"holders": holders, "results": {}})
    for recipient in holders:
        company.append(f"tasks/{recipient}", task["msgid"])
    if company.auto_tap:
        send_task(company, task["msgid"])
    return {"msgid": task["msgid"], "fail_list": [recipient for recipient in asked if recipient not in holders]}


def _holder(company: Company, customer: str, sender: str) -> str | None:
    for name, relation in company.followers(customer).items():
        if relation["status"] in ("friend", "blocked") and sender.lower() in ("", name):
            return str(relation["userid"])
    return None


def send_task(company: Company, msgid: str) -> None:
    """The employee's tap."""
    task, results = company.table("tasks")[msgid], {}
    for recipient, holder in task["holders"].items():
        got = company.table(f"received/{recipient}").values()
        if not (company.table("groups").get(recipient) or company.status(holder, recipient) == "friend"):
            results[recipient] = 2
        elif sum(one["via"] == "task" and company.now() - one["at"] < 30 * DAY for one in got) >= _TASKS_A_MONTH:
            results[recipient] = 3
        else:
            results[recipient] = 1
            company.deliver(recipient, "task", holder, task["text"], attachments=task["attachments"], msgid=msgid)
    company.put("tasks", msgid, task | {"status": "sent", "sentAt": company.now(), "results": results})


def _task(company: Company, body: JsonObject) -> JsonObject:
    require(body["msgid"] in company.table("tasks"), 41047)
    task: JsonObject = company.table("tasks")[body["msgid"]]
    return task


def _sent_time(task: JsonObject) -> JsonObject:
    return {"send_time": task["sentAt"] // SECOND} if "sentAt" in task else {}


def task_holders(company: Company, body: JsonObject) -> JsonObject:
    task = _task(company, body)
    status = {"status": 2 if task["status"] == "sent" else 0, **_sent_time(task)}
    return paged("task_list", [{"userid": name, **status} for name in set(task["holders"].values())], body, 1000)


def task_results(company: Company, body: JsonObject) -> JsonObject:
    task = _task(company, body)
    field = "chat_id" if task["group"] else "external_userid"
    results = [
        {field: recipient, "userid": holder, "status": task["results"].get(recipient, 0), **_sent_time(task)}
        for recipient, holder in task["holders"].items()
        if holder.lower() == body["userid"].lower() and (task["status"] == "sent" or not task["group"])
    ]
    return paged("send_list", results, body, 1000)


def list_tasks(company: Company, body: JsonObject) -> JsonObject:
    require(0 <= body["end_time"] - body["start_time"] <= 31 * DAY // SECOND, 40058)
    tasks = [
        {"msgid": task["msgid"], "create_time": task["at"] // SECOND, "text": {"content": task["text"]}}
        for task in company.table("tasks").values()
        if task["group"] == (body["chat_type"] == "group")
        and body["start_time"] <= task["at"] // SECOND <= body["end_time"]
    ]
    return paged("group_msg_list", tasks, body, 100)


def cancel_task(company: Company, body: JsonObject) -> JsonObject:
    task = _task(company, body)
    require(task["status"] != "cancelled", 41093)
    if task["status"] == "waiting":
        company.put("tasks", task["msgid"], task | {"status": "cancelled", "cancelledAt": company.now()})
    return {}


CALLS = {
    "media/upload": upload,
    "externalcontact/send_welcome_msg": send_welcome,
    "externalcontact/add_msg_template": create_task,
    "externalcontact/get_groupmsg_task": task_holders,
    "externalcontact/get_groupmsg_send_result": task_results,
    "externalcontact/get_groupmsg_list_v2": list_tasks,
    "externalcontact/cancel_groupmsg_send": cancel_task,
}
