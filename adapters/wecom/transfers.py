"""Whether an add was caused by a transfer. The callback does not say."""

import asyncio

from adapters.background import report
from adapters.mongo.inbox import Inbox
from adapters.services import Services
from adapters.wecom.api import Api
from adapters.wecom.contacts import ASSIGNED_BY_ADMIN, read_follower
from adapters.wecom.events import WELCOME_CODE
from genjin.durations import MINUTE
from genjin.errors import ActionError
from genjin.events import Event

# WeCom waits five seconds for the callback's answer.
_ASK_SECONDS = 1


async def came_by_transfer(services: Services, workspace: str, added: Event) -> bool:
    has_code = WELCOME_CODE in added.private
    if added.data["half"] or (has_code and added.data["state"]):
        return False
    near = {"$gte": added.time - MINUTE, "$lte": added.time + MINUTE}
    handover = {"customer": added.data["customerId"], "workspace": workspace, "type": "customer.transferred"}
    if await services.get(Inbox).collection.find_one(handover | {"time": near}, {"_id": True}):
        return True
    if has_code:
        return False
    # The former employee's event may come later, or never, so WeCom's own record decides.
    try:
        async with asyncio.timeout(_ASK_SECONDS):
            record = await read_follower(Api(services, workspace), added.data["employeeId"], added.data["customerId"])
    except TimeoutError:
        report("transfer.unknown", ActionError("timeout", f"WeCom did not answer within {_ASK_SECONDS} s"))
        return False
    except ActionError as error:
        report("transfer.unknown", error)
        return False
    return record.get("add_way") == ASSIGNED_BY_ADMIN
