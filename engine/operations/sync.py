"""Compares live instances with WeCom's contacts, and raises the removals and departures whose callbacks were lost."""

import uuid
from collections import defaultdict

import stamina

from adapters.clock import now_ms
from adapters.mongo.filters import InstanceFilter
from adapters.mongo.inbox import Inbox
from adapters.mongo.instance_search import InstanceSearch
from adapters.services import Services
from adapters.wecom import contacts
from adapters.wecom.api import Api
from adapters.wecom.errcodes import UNKNOWN_EMPLOYEE
from adapters.wecom.half_added import contact_changes, half_added_at
from genjin.durations import MINUTE, SECOND
from genjin.errors import ActionError, RetryableError
from genjin.events import Event, key_text
from genjin.jsondata import JsonObject

_LONGEST_WAIT = MINUTE + 5 * SECOND


def _wait_after(error: BaseException) -> bool | float:
    """For stamina: false to give up, true for its own growing gap, or the seconds for which a rate limit lasts."""
    if not isinstance(error, RetryableError):
        return False
    return min(error.retry_after_ms, _LONGEST_WAIT) / SECOND if error.retry_after_ms else True


_with_retries = stamina.retry(on=_wait_after, attempts=4, timeout=None, wait_initial=1)


async def sync_contacts(
    services: Services, workspace: str, *, employee: str | None = None, dry_run: bool = False
) -> JsonObject:
    """What could not be checked is a problem in the result, and never counts as a removal."""
    api = Api(services, workspace)
    await api.token()
    result: JsonObject = {"checked": 0, "events": [], "problems": []}

    async def raise_missed(event: Event | None) -> None:
        if event:
            result["events"].append({"type": event.type, **event.data})
            if not dry_run:
                await services.get(Inbox).store(workspace, [event])

    for name, started in (await _live_contacts(services, workspace)).items():
        if employee and name.lower() != employee.lower():
            continue
        try:
            listed = await _with_retries(contacts.customers_of)(api, name)
        except ActionError as error:
            if error.code in UNKNOWN_EMPLOYEE:
                result["checked"] += len(started)
                await raise_missed(await _missed_departure(api, name, max(started.values())))
            else:
                result["problems"].append({"employeeId": name, "message": error.message})
            continue
        result["checked"] += len(started)
        for customer in sorted(started.keys() - listed):
            try:
                await raise_missed(await _missed_removal(api, name, customer, started[customer]))
            except ActionError as error:
                result["problems"].append({"employeeId": name, "message": error.message})
    return result


async def _live_contacts(services: Services, workspace: str) -> dict[str, dict[str, int]]:
    """By employee and customer, when the pair's newest live instance started."""
    pairs: defaultdict[str, dict[str, int]] = defaultdict(dict)
    async for page in services.get(InstanceSearch).each(workspace, InstanceFilter(), ["running"]):
        for trigger in (record.trigger for record in page):
            employee, customer = key_text(trigger.data.get("employeeId")), key_text(trigger.data.get("customerId"))
            # The gateway's ids are not WeCom's.
            if employee and customer and trigger.source != "gateway":
                pairs[employee][customer] = max(trigger.time, pairs[employee].get(customer, 0))
    return pairs


async def _missed_departure(api: Api, employee: str, started: int) -> Event | None:
    """None if the inbox has the departure already."""
    for event in await api.services.get(Inbox).since(api.workspace, "employee.left", started):
        if str(event.data.get("employeeId")).lower() == employee.lower() and event.time >= started - started % SECOND:
            return None
    return Event(id=uuid.uuid4().hex, type="employee.left", time=now_ms(), data={"employeeId": employee}, source="sync")


@_with_retries
async def _missed_removal(api: Api, employee: str, customer: str, started: int) -> Event | None:
    """A list read in pages can skip someone, so each absence is confirmed by itself."""
    # Dated before the read, so that it cannot void the flow of a customer who comes back meanwhile.
    time = now_ms()
    followers = await contacts.read_followers(api, customer)
    changes = await contact_changes(api.services, api.workspace, employee, customer)
    known = changes and changes[-1].type != "friend.added" and changes[-1].time >= started - started % SECOND
    if employee.lower() in followers or known or half_added_at(changes) is not None:
        return None
    handed_over = any(
        record.get("add_way") == contacts.ASSIGNED_BY_ADMIN and record.get("createtime", 0) >= started // SECOND
        for record in followers.values()
    )
    data = {"employeeId": employee, "customerId": customer} | ({} if handed_over else {"by": "employee"})
    kind = "customer.transferred" if handed_over else "friend.removed"
    return Event(id=uuid.uuid4().hex, type=kind, time=time, data=data, source="sync")
