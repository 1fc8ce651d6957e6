"""Whether an add was caused by a transfer. The callback does not say."""

import asyncio

from adapters.background import report
from adapters.batching import Batcher
from adapters.mongo.inbox import Inbox
from adapters.services import Service, Services
from adapters.wecom.api import Api
from adapters.wecom.contacts import ASSIGNED_BY_ADMIN, read_follower
from adapters.wecom.events import WELCOME_CODE
from genjin.durations import MINUTE
from genjin.errors import ActionError
from genjin.events import Event

# WeCom waits five seconds for the callback's answer.
_ASK_SECONDS = 1


class _Handovers(Service):
    """Most adds ask, so those that arrive together share one query."""

    def __init__(self, services: Services) -> None:
        self._inbox = services.get(Inbox).collection
        self.near = Batcher(self._near)

    async def _near(self, adds: list[tuple[str, Event]]) -> list[bool]:
        """For each add, whether its customer was taken from another employee within a minute of it."""
        query = {"customer": {"$in": [added.data["customerId"] for _, added in adds]}, "type": "customer.transferred"}
        found = await self._inbox.find(query, {"workspace": True, "customer": True, "time": True}).to_list(None)
        return [
            any(
                (event["workspace"], event["customer"]) == (workspace, added.data["customerId"])
                and abs(event["time"] - added.time) <= MINUTE
                for event in found
            )
            for workspace, added in adds
        ]


async def came_by_transfer(services: Services, workspace: str, added: Event) -> bool:
    has_code = WELCOME_CODE in added.private
    if added.data["half"] or (has_code and added.data["state"]):
        return False
    if await services.get(_Handovers).near.submit((workspace, added)):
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
