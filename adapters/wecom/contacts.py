"""Customers' records, and their transfer between employees."""

from adapters.wecom.api import Api
from adapters.wecom.errcodes import error_of
from genjin.errors import PermanentError, UnknownOutcome
from genjin.jsondata import JsonObject

NO_RELATION = 84061
ASSIGNED_BY_ADMIN = 202
TRANSFER_DONE, TRANSFER_WAITING = 1, 2


async def read_customer(api: Api, customer: str) -> tuple[JsonObject, dict[str, JsonObject]]:
    """The customer, and each follower's record of them by the employee's id in lower case."""
    query = {"external_userid": customer}
    followers: dict[str, JsonObject] = {}
    while True:
        page = await api.get("externalcontact/get", query, about=customer)
        followers |= {follower["userid"].lower(): follower for follower in page.get("follow_user") or []}
        if page.get("next_cursor") in (None, "", query.get("cursor")):
            return page.get("external_contact") or {}, followers
        query["cursor"] = page["next_cursor"]


def follower(followers: dict[str, JsonObject], employee: str, customer: str) -> JsonObject:
    if employee.lower() not in followers:
        raise error_of(NO_RELATION, about=customer)
    return followers[employee.lower()]


async def read_follower(api: Api, employee: str, customer: str) -> JsonObject:
    return follower((await read_customer(api, customer))[1], employee, customer)


async def customers_of(api: Api, employee: str) -> set[str]:
    listed = api.listed(
        "externalcontact/batch/get_by_user", {"userid_list": [employee], "limit": 100}, "external_contact_list"
    )
    try:
        return {item["external_contact"]["external_userid"] async for item in listed}
    except PermanentError as error:
        if error.code != str(NO_RELATION):
            raise
        return set()


async def start_transfer(api: Api, employee: str, to: str, customer: str, text: str) -> None:
    body: JsonObject = {"handover_userid": employee, "takeover_userid": to, "external_userid": [customer]}
    body |= {"transfer_success_msg": text} if text else {}
    answer = await api.post("externalcontact/transfer_customer", body, repeatable=False, about=customer)
    if not answer.get("customer"):
        raise UnknownOutcome("bad_answer", "WeCom's answer does not say whether the transfer began")
    if code := answer["customer"][0].get("errcode"):
        raise error_of(code, about=customer)


async def latest_transfer(api: Api, employee: str, to: str, customer: str) -> JsonObject:
    """Empty if there was none. One that is waiting is later than any that has ended."""
    body = {"handover_userid": employee, "takeover_userid": to}
    listed = api.listed("externalcontact/transfer_result", body, "customer")
    found = [item async for item in listed if item.get("external_userid") == customer]
    return max(found, key=lambda item: (item["status"] == TRANSFER_WAITING, item.get("takeover_time", 0)), default={})
