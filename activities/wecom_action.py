"""What WeCom's actions share: waiting, without using up attempts, for a rate limit or an acceptance."""

from abc import abstractmethod

from pydantic import BaseModel
from pymongo.errors import PyMongoError

from activities.action import Action, Call
from adapters.services import Services
from adapters.wecom.api import Api
from adapters.wecom.errcodes import NeedsAdmin
from adapters.wecom.half_added import NOT_A_CONTACT, next_check
from adapters.wecom.quota import OverQuota
from genjin.durations import SECOND
from genjin.errors import ActionError, PermanentError
from genjin.jsondata import JsonObject
from genjin.machine.outcomes import Confirmed, NotYet, Outcome, Unsettled

_MOST_WAITS = 2000


def api_of(call: Call) -> Api:
    return Api(call.services, call.workspace, before_send=call.before_send)


class WeComAction[ArgumentsT: BaseModel](Action[ArgumentsT]):
    async def get_ready(self, arguments: ArgumentsT, call: Call) -> None:
        await api_of(call).token()

    @abstractmethod
    async def send(self, arguments: ArgumentsT, call: Call) -> Outcome: ...

    async def ask_for_result(self, receipt: JsonObject, call: Call) -> Confirmed | Unsettled:
        return Unsettled()

    def contact(self, arguments: ArgumentsT) -> tuple[str | None, str] | None:
        """The employee and the customer, for an action that needs them to be contacts."""
        return None

    async def prepare(self, arguments: ArgumentsT, call: Call) -> NotYet | None:
        try:
            await self.get_ready(arguments, call)
        except OverQuota as error:
            return until_there_is_room(error)
        return None

    async def perform(self, arguments: ArgumentsT, call: Call) -> Outcome:
        try:
            return await self._send_or_wait(arguments, call)
        except OverQuota as error:
            return until_there_is_room(error)
        except PyMongoError:
            # `send` raises this only before its call or after a refusal, so the outcome is not in doubt.
            return NotYet("store_unreachable", "MongoDB to answer", SECOND, _MOST_WAITS)

    async def read_back(self, receipt: JsonObject, call: Call) -> Confirmed | Unsettled:
        try:
            return await self.ask_for_result(receipt, call)
        except NeedsAdmin:
            return Unsettled()

    async def _send_or_wait(self, arguments: ArgumentsT, call: Call) -> Outcome:
        try:
            return await self.send(arguments, call)
        except PermanentError as error:
            contact = self.contact(arguments) if error.code in NOT_A_CONTACT else None
            if contact and (wait := await until_accepted(call.services, call.workspace, *contact, error)):
                return wait
            raise


async def until_accepted(
    services: Services, workspace: str, employee: str | None, customer: str, error: ActionError
) -> NotYet | None:
    """For a call that failed because the two are not contacts. None if waiting cannot help."""
    gap = await next_check(services, workspace, employee, customer)
    return NotYet(error.code, "the employee to accept the customer", gap, _MOST_WAITS) if gap else None


def until_there_is_room(error: OverQuota) -> NotYet:
    return NotYet(error.code, f"room under WeCom's limit on {error.what}", error.retry_after_ms or 0, _MOST_WAITS)
