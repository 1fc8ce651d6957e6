"""The API that starts a message to customers: a welcome, or a mass-send task."""

from cli.sandbox import tasks
from cli.sandbox.answers import require
from cli.sandbox.company import Company, new_id
from cli.sandbox.contacts import listed_followers
from cli.sandbox.content import message_of
from genjin.durations import SECOND
from genjin.jsondata import JsonObject

_WELCOME_CODE_LASTS = 20 * SECOND
_MOST_CUSTOMERS, _MOST_GROUPS = 10_000, 2_000


def issue_welcome_code(company: Company, employee: str, customer: str) -> str:
    code = new_id("welcome")
    company.put("welcome_codes", code, {"employee": employee, "customer": customer, "at": company.now(), "used": False})
    return code


def send_welcome(company: Company, body: JsonObject) -> JsonObject:
    code = company.table("welcome_codes").get(body["welcome_code"], {})
    require(code and company.now() - code["at"] <= _WELCOME_CODE_LASTS, 41050)
    employee, customer = code["employee"], code["customer"]
    relation = company.followers(customer)[employee.lower()]
    require(not code["used"] and not relation.get("chatBegun"), 41051)
    require(relation.get("consented") or not company.rules.archiving, 41053)
    message = message_of(company, body)
    company.put("welcome_codes", body["welcome_code"], code | {"used": True})
    company.relate(employee, customer, chatBegun=True)
    company.deliver(customer, "welcome", employee, **message)
    return {}


def create_task(company: Company, body: JsonObject) -> JsonObject:
    message, sender, is_group = message_of(company, body), body.get("sender"), body.get("chat_type") == "group"
    named = body.get("chat_id_list" if is_group else "external_userid") or []
    require(isinstance(named, list) and len(named) <= (_MOST_GROUPS if is_group else _MOST_CUSTOMERS), 40058)
    require(sender or (sender is None and named and not is_group), 40058)
    require(not sender or company.app_sees(sender), 60111)
    # A sender with no recipients means everyone whom that employee can reach.
    asked = named or company.keys("groups" if is_group else f"customers/{str(sender).lower()}")
    holder_of = _holder_of_group if is_group else _holder_of_customer
    holders = {recipient: holder for recipient in asked if (holder := holder_of(company, recipient, sender or ""))}
    # One who is over the cap stays in the task, and fails at the tap. Only if all are is the task refused.
    cap = tasks.current_cap(company)
    require(any(not cap.is_reached(company, recipient) for recipient in holders), 41048)
    msgid = tasks.add_task(company, message, holders, group=is_group)
    if company.auto_tap:
        tasks.tap(company, msgid)
    return {"msgid": msgid, "fail_list": [recipient for recipient in named if recipient not in holders]}


def _holder_of_group(company: Company, group: str, sender: str) -> str | None:
    owner = company.table("group_owners").get(group, sender)
    return sender if company.table("groups").get(group) and owner.lower() == sender.lower() else None


def _holder_of_customer(company: Company, customer: str, sender: str) -> str | None:
    """The employee who is asked to send the task to this customer."""
    followers = listed_followers(company, customer)
    if not followers or (sender and sender.lower() not in followers):
        return None
    if sender and company.rules.sender_wins:
        return str(followers[sender.lower()]["userid"])
    preferred = (company.table("last_chatted").get(customer), sender.lower(), *followers)
    return next(str(followers[name]["userid"]) for name in preferred if name in followers)


CALLS = {"externalcontact/send_welcome_msg": send_welcome, "externalcontact/add_msg_template": create_task}
