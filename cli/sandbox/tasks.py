"""A mass-send task after it is made: the employee's tap, the cap, and the API to read, list, remind and cancel."""

import calendar
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from zoneinfo import ZoneInfo

from cli.sandbox.answers import paged, require
from cli.sandbox.company import Company, new_id
from genjin.durations import DAY, SECOND
from genjin.jsondata import JsonObject
from genjin.times import from_ms, to_ms

WECOM_ZONE = ZoneInfo("Asia/Shanghai")

_UNSENT, _DELIVERED, _NOT_A_CONTACT, _OVER_THE_CAP = 0, 1, 2, 3
_TAPPED = 2
_REMINDERS_A_DAY = 3
_BOTH_KINDS = 2


@dataclass(frozen=True)
class Cap:
    """How many mass messages a customer or group may get in the present calendar month, week or day."""

    since: int
    most: int

    def is_reached(self, company: Company, recipient: str) -> bool:
        return sum(message["via"] == "task" for message in company.received_since(recipient, self.since)) >= self.most


def current_cap(company: Company) -> Cap:
    today = from_ms(company.now()).astimezone(WECOM_ZONE).replace(hour=0, minute=0, second=0, microsecond=0)
    match company.rules.mass_send_cap:
        case "month":
            return Cap(to_ms(today.replace(day=1)), calendar.monthrange(today.year, today.month)[1])
        case "week":
            return Cap(to_ms(today - timedelta(days=today.weekday())), 7)
        case "day":
            return Cap(to_ms(today), 1)


def add_task(company: Company, message: JsonObject, holders: dict[str, str], *, group: bool, own: bool = False) -> str:
    """`own` marks one that an employee made by hand."""
    msgid = new_id("msg")
    task = {"msgid": msgid, "status": "waiting", "at": company.now(), "group": group, "own": own, **message}
    company.put("tasks", msgid, task | {"holders": holders, "results": {}})
    for recipient in holders:
        company.append(f"tasks/{recipient}", msgid)
    return msgid


def tap(company: Company, msgid: str, employee: str | None = None, chosen_groups: Sequence[str] = ()) -> bool:
    """One employee, or each who has the task, sends it to their recipients. False if nobody had it to send."""
    task, index = company.table("tasks")[msgid], company.task_index
    shares = {
        name: recipients
        for name, recipients in index.shares[msgid].items()
        if name == (employee or name).lower() and msgid in index.waiting_for[name] and company.employs(name)
    }
    if not shares:
        return False
    holders, results, cap = task["holders"], dict(task["results"]), current_cap(company)
    if chosen_groups and task["group"]:
        holders = dict.fromkeys(chosen_groups, next(iter(holders.values())))
        shares = {owner: list(holders) for owner in shares}
    for recipients in shares.values():
        for recipient in recipients:
            results[recipient] = _send(company, task, holders[recipient], recipient, cap)
    sent: JsonObject = {"status": "sent", "sentAt": company.now()} if len(results) == len(holders) else {}
    tapped_at = task.get("tappedAt", {}) | dict.fromkeys(shares, company.now())
    company.put("tasks", msgid, task | sent | {"holders": holders, "results": results, "tappedAt": tapped_at})
    return True


def _send(company: Company, task: JsonObject, employee: str, recipient: str, cap: Cap) -> int:
    if not (company.table("groups").get(recipient) or company.status(employee, recipient) == "friend"):
        return _NOT_A_CONTACT
    if cap.is_reached(company, recipient):
        return _OVER_THE_CAP
    company.deliver(recipient, "task", employee, task["text"], attachments=task["attachments"], msgid=task["msgid"])
    return _DELIVERED


def _is_dispatched(company: Company, task: JsonObject) -> bool:
    return bool(company.now() - task["at"] >= company.rules.dispatch_ms)


def _uncancelled_task(company: Company, body: JsonObject) -> JsonObject:
    require(body["msgid"] in company.table("tasks"), 41047)
    task: JsonObject = company.table("tasks")[body["msgid"]]
    require("cancelledAt" not in task, 41093)
    return task


def _readable_task(company: Company, body: JsonObject) -> JsonObject:
    task = _uncancelled_task(company, body)
    require(_is_dispatched(company, task), 41063)
    return task


def _send_time(task: JsonObject, employee: str) -> JsonObject:
    """Empty until that employee has tapped."""
    at = task.get("tappedAt", {}).get(employee, task.get("sentAt"))
    return {"send_time": at // SECOND} if at else {}


def read_employees(company: Company, body: JsonObject) -> JsonObject:
    task, employees = _readable_task(company, body), []
    for name, recipients in company.task_index.shares[task["msgid"]].items():
        sent = _send_time(task, name)
        employees.append({"userid": task["holders"][recipients[0]], "status": _TAPPED if sent else _UNSENT, **sent})
    return paged("task_list", employees, body, most=1000, usual=500)


def read_results(company: Company, body: JsonObject) -> JsonObject:
    task, employee = _readable_task(company, body), body["userid"].lower()
    sent, field = _send_time(task, employee), "chat_id" if task["group"] else "external_userid"
    # Groups are listed only once the task is sent.
    recipients = company.task_index.shares[task["msgid"]].get(employee, []) if sent or not task["group"] else []

    def results(start: int) -> Iterator[JsonObject]:
        for recipient in recipients[start:]:
            status = task["results"].get(recipient, _UNSENT)
            result = {field: recipient, "userid": task["holders"][recipient], "status": status}
            yield result | (sent if status == _DELIVERED else {})

    return paged("send_list", results, body, most=1000, usual=500)


def list_tasks(company: Company, body: JsonObject) -> JsonObject:
    """A cancelled task is listed like any other."""
    require(0 <= body["end_time"] - body["start_time"] <= 31 * DAY // SECOND, 40058)
    tasks, msgids = company.table("tasks"), company.keys("tasks")
    is_group, kind = body["chat_type"] == "group", body.get("filter_type", _BOTH_KINDS)

    def made_at(msgid: str) -> int:
        return int(tasks[msgid]["at"] // SECOND)

    def entries(start: int) -> Iterator[JsonObject | None]:
        first = bisect_left(msgids, body["start_time"], key=made_at)
        for position in range(first + start, bisect_right(msgids, body["end_time"], key=made_at)):
            task = tasks[msgids[position]]
            wanted = task["group"] == is_group and kind in (_BOTH_KINDS, int(task.get("own", False)))
            yield _as_listed(task) if wanted and _is_dispatched(company, task) else None

    return paged("group_msg_list", entries, body, most=100, usual=50)


def _as_listed(task: JsonObject) -> JsonObject:
    left_out = ("kind", "name", "size", "opens", "pic_media_id")
    attachments = [
        {"msgtype": shown["kind"], shown["kind"]: {name: shown[name] for name in shown if name not in left_out}}
        for shown in task["attachments"]
    ]
    creator = {"creator": next(iter(task["holders"].values()))} if task.get("own") else {}
    made = {"msgid": task["msgid"], "create_time": task["at"] // SECOND, "create_type": int(bool(creator)), **creator}
    return made | {"text": {"content": task["text"]}, "attachments": attachments}


def remind(company: Company, body: JsonObject) -> JsonObject:
    task = _readable_task(company, body)
    msgid, earlier = task["msgid"], task.get("remindedAt", [])
    require(sum(company.now() - at < DAY for at in earlier) < _REMINDERS_A_DAY, 41094)
    company.put("tasks", msgid, task | {"remindedAt": [*earlier, company.now()]})
    for employee in company.task_index.shares[msgid]:
        if msgid in company.task_index.waiting_for[employee]:
            company.deliver(employee, "reminder", None, task["text"], msgid=msgid)
    return {}


def cancel(company: Company, body: JsonObject) -> JsonObject:
    """The answer does not say whether the task had been sent, and afterwards no read will."""
    task = _uncancelled_task(company, body)
    status = "cancelled" if task["status"] == "waiting" else task["status"]
    company.put("tasks", task["msgid"], task | {"status": status, "cancelledAt": company.now()})
    return {}


CALLS = {
    "externalcontact/get_groupmsg_task": read_employees,
    "externalcontact/get_groupmsg_send_result": read_results,
    "externalcontact/get_groupmsg_list_v2": list_tasks,
    "externalcontact/remind_groupmsg_send": remind,
    "externalcontact/cancel_groupmsg_send": cancel,
}
