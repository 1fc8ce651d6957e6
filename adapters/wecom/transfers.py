"""Whether an add was caused by a transfer. The callback does not say."""

from adapters.background import report
from adapters.batching import Batcher
from adapters.mongo.inbox import Inbox, customer_of
from adapters.services import Service, Services
from adapters.wecom.api import Api
from adapters.wecom.contacts import ASSIGNED_BY_ADMIN, read_follower
from adapters.wecom.events import WELCOME_CODE
from genjin.durations import MINUTE
from genjin.errors import PermanentError
from genjin.events import Event

SHARED_BY_A_COLLEAGUE = 201


class _Handovers(Service):
    """Most adds ask, so those that arrive together share one query."""

    def __init__(self, services: Services) -> None:
        self._inbox = services.get(Inbox)
        self.near = Batcher(self._near)

    async def _near(self, adds: list[tuple[str, Event]]) -> list[bool]:
        """For each add, whether its customer was taken from another employee within a minute of it."""
        found = await self._inbox.of_type("customer.transferred", [added.data["customerId"] for _, added in adds])
        return [
            any(
                (stored.workspace, customer_of(stored.event)) == (workspace, added.data["customerId"])
                and abs(stored.event.time - added.time) <= MINUTE
                for stored in found
            )
            for workspace, added in adds
        ]


async def came_by_transfer(services: Services, workspace: str, added: Event) -> bool | None:
    """What the bridge can tell without asking WeCom. None leaves it to a worker, which has time to try again."""
    has_code = WELCOME_CODE in added.private
    if added.data["half"] or (has_code and added.data["state"]):
        return False
    if await services.get(_Handovers).near.submit((workspace, added)):
        return True
    return False if has_code else None


def is_undecided(event: Event) -> bool:
    return event.type == "friend.added" and event.source == "wecom" and event.data.get("transferred", False) is None


async def ask_wecom(services: Services, workspace: str, added: Event) -> bool:
    """The former employee's event may come later, or never, so WeCom's own record decides."""
    try:
        record = await read_follower(Api(services, workspace), added.data["employeeId"], added.data["customerId"])
    except PermanentError as error:
        # The customer has left again, or the app may not read customers. Asking again would not help.
        report("transfer.unknown", error)
        return False
    return record.get("add_way") in (SHARED_BY_A_COLLEAGUE, ASSIGNED_BY_ADMIN)
