"""Compares live instances with WeCom's contacts, and raises the removals whose callbacks were lost."""

import asyncio
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from adapters.clock import now_ms
from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances, trigger_of
from adapters.services import Services
from adapters.wecom import contacts
from adapters.wecom.api import Api
from adapters.wecom.half_added import contact_changes, half_added_at
from genjin.durations import SECOND
from genjin.errors import ActionError, PermanentError, RetryableError
from genjin.events import Event, key_text
from genjin.jsondata import JsonObject

ResultT = TypeVar("ResultT")

_GAPS_SECONDS = (1, 2, 4)


async def sync_contacts(
    services: Services, workspace: str, *, employee: str | None = None, dry_run: bool = False
) -> JsonObject:
    """What could not be checked is a problem in the result, and never counts as a removal."""
    api = Api(services, workspace)
    await api.token()
    result: JsonObject = {"checked": 0, "events": [], "problems": []}
    for name, started in (await _live_contacts(services, workspace)).items():
        if employee and name.lower() != employee.lower():
            continue
        try:
            listed = await _patiently(partial(contacts.customers_of, api, name))
        except ActionError as error:
            result["problems"].append({"employeeId": name, "message": error.message})
            continue
        result["checked"] += len(started)
        for customer in sorted(started.keys() - listed):
            try:
                event = await _patiently(partial(_missed_event, api, name, customer, started[customer]))
            except ActionError as error:
                result["problems"].append({"employeeId": name, "message": error.message})
                continue
            if event:
                result["events"].append({"type": event.type, **event.data})
                if not dry_run:
                    await services.get(Inbox).store(workspace, [event])
    return result


async def _live_contacts(services: Services, workspace: str) -> dict[str, dict[str, int]]:
    """By employee and customer, when the pair's newest live instance started."""
    pairs: defaultdict[str, dict[str, int]] = defaultdict(dict)
    live = {"workspace": workspace, "kind": "flow", "status": "running"}
    async for row in services.get(Instances).collection.find(live, {"trigger": True}):
        trigger = trigger_of(row)
        employee, customer = key_text(trigger.data.get("employeeId")), key_text(trigger.data.get("customerId"))
        # The gateway's ids are not WeCom's.
        if employee and customer and trigger.source != "gateway":
            pairs[employee][customer] = max(trigger.time, pairs[employee].get(customer, 0))
    return pairs


async def _missed_event(api: Api, employee: str, customer: str, started: int) -> Event | None:
    """A list read in pages can skip someone, so each absence is confirmed by itself."""
    # Dated before the look, so that it cannot void the flow of a customer who comes back meanwhile.
    time = now_ms()
    try:
        _, followers = await contacts.read_customer(api, customer)
    except PermanentError as error:
        if error.code != str(contacts.NO_RELATION):
            raise
        followers = {}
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


async def _patiently(read: Callable[[], Awaitable[ResultT]]) -> ResultT:
    for gap in _GAPS_SECONDS:
        try:
            return await read()
        except RetryableError as error:
            await asyncio.sleep(min(max(gap, (error.retry_after_ms or 0) / SECOND), 65))
    return await read()
