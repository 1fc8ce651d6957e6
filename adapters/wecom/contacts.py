"""Customers' records, and their transfer between employees."""

from collections.abc import Awaitable, Callable

from adapters.wecom.api import Api
from adapters.wecom.errcodes import UNKNOWN_EMPLOYEE, error_of
from genjin.durations import HOUR, SECOND
from genjin.errors import PermanentError, UnknownOutcome
from genjin.jsondata import JsonObject

NO_RELATION = 84061
WECHAT_USER, WECOM_USER = 1, 2
ASSIGNED_BY_ADMIN = 202
TRANSFER_DONE, TRANSFER_WAITING = 1, 2

_HAS_NOT_LEFT = "40097"
_NO_LICENCE = 701008
_CLOCK_SKEW = HOUR


async def read_customer(api: Api, customer: str) -> tuple[JsonObject, dict[str, JsonObject]]:
    """The customer, and each employee's record of them, by the employee's id in lower case."""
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


async def read_followers(api: Api, customer: str) -> dict[str, JsonObject]:
    """The employees' records of the customer. There are none if the customer is nobody's contact."""
    try:
        return (await read_customer(api, customer))[1]
    except PermanentError as error:
        if error.code != str(NO_RELATION):
            raise
        return {}


async def read_contacts_page(api: Api, employee: str, cursor: str | None) -> tuple[list[JsonObject], str | None]:
    """Up to 100 of the employee's contacts, and the cursor of the next page if there is one."""
    body: JsonObject = {"userid_list": [employee], "limit": 100} | ({"cursor": cursor} if cursor else {})
    try:
        page = await api.post("externalcontact/batch/get_by_user", body, repeatable=True, about=employee)
    except PermanentError as error:
        if error.code != str(NO_RELATION):
            raise
        return [], None
    # Taken as an empty list, this would say that the employee has lost every customer.
    if (page.get("fail_info") or {}).get("unlicensed_userid_list"):
        raise error_of(_NO_LICENCE, about=employee)
    following = page.get("next_cursor")
    return page.get("external_contact_list") or [], following if following and following != cursor else None


async def read_employees(api: Api) -> list[str]:
    """The employees in the app's visible range who may use Customer Contact."""
    return (await api.get("externalcontact/get_follow_user_list", {})).get("follow_user") or []


async def read_employee_name(api: Api, employee: str) -> str | None:
    """None if the app may not read the address book, which it does not need for anything else."""
    try:
        return (await api.get("user/get", {"userid": employee}, about=employee)).get("name") or None
    except PermanentError:
        return None


async def start_transfer(api: Api, employee: str, to: str, customer: str, text: str) -> None:
    async def start(prefix: str, departed: bool) -> JsonObject:
        body: JsonObject = {"handover_userid": employee, "takeover_userid": to, "external_userid": [customer]}
        body |= {"transfer_success_msg": text} if text and not departed else {}
        return await api.post(f"{prefix}/transfer_customer", body, repeatable=False, about=customer)

    answer = await _for_serving_or_departed(start)
    if not answer.get("customer"):
        raise UnknownOutcome("bad_answer", "WeCom's answer does not say whether the transfer began")
    if code := answer["customer"][0].get("errcode"):
        raise error_of(code, about=customer)


async def transfer_status(api: Api, employee: str, to: str, customer: str, since: int = 0) -> int | None:
    """The status of the transfer that was under way at `since`, or None if WeCom lists none."""

    async def read(prefix: str, departed: bool) -> list[JsonObject]:
        listed = api.listed(
            f"{prefix}/transfer_result", {"handover_userid": employee, "takeover_userid": to}, "customer"
        )
        return [item async for item in listed if item.get("external_userid") == customer]

    # Earlier transfers between the two may be listed too. A refused one has no time, so it cannot be told apart by
    # that, and counts only when none is waiting or has been completed since.
    statuses: list[int] = [
        item["status"]
        for item in await _for_serving_or_departed(read)
        if item["status"] != TRANSFER_DONE or item.get("takeover_time", 0) * SECOND >= since - _CLOCK_SKEW
    ]
    return next((status for status in (TRANSFER_WAITING, TRANSFER_DONE, *statuses) if status in statuses), None)


async def _for_serving_or_departed[ResultT](call: Callable[[str, bool], Awaitable[ResultT]]) -> ResultT:
    """WeCom has separate calls for the customers of an employee who has left. The usual ones do not know them."""
    try:
        return await call("externalcontact", False)
    except PermanentError as error:
        if error.code not in UNKNOWN_EMPLOYEE:
            raise
        try:
            return await call("externalcontact/resigned", True)
        except PermanentError as second:
            # If the former employee has not left, the first refusal was about someone's id, and says more.
            raise (error if second.code == _HAS_NOT_LEFT else second) from None
