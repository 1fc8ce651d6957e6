"""Puts a customer-service conversation in the human agents' queue when no flow has answered it.

While an app manages an account, WeCom assigns none of its conversations, so nobody else would.
"""

import asyncio
from collections.abc import Sequence

from adapters.background import report
from adapters.clock import sleep
from adapters.services import Services
from adapters.wecom import kf
from adapters.wecom.api import Api
from adapters.wecom.errcodes import NeedsAdmin
from adapters.wecom.kf_unanswered import Conversation, DueMessage, UnansweredMessages
from genjin.durations import MINUTE, SECOND, parse_duration
from genjin.errors import ActionError, PermanentError
from genjin.events import Event

_AT_ONCE = 8
_CHECK_EVERY = SECOND
# A message that is found this late fell due while no worker ran. The flows are then behind too, and get time first.
_LATE_AFTER_AN_OUTAGE = 5 * SECOND
_TIME_TO_CATCH_UP = 30 * SECOND
_RETRY_AFTER, _RETRY_FOR_ADMIN_AFTER = 5 * SECOND, MINUTE


async def expect_answers(api: Api, events: Sequence[Event]) -> None:
    """Call this before the events are stored, so that no flow can answer a message that is not noted yet."""
    if api.app.hand_over_after:
        messages = {
            event.id: Conversation(api.workspace, event.data["openKfId"], event.data["customerId"])
            for event in events
            if event.type == "customer.replied" and "customerId" in event.data
        }
        await api.services.get(UnansweredMessages).add(messages, parse_duration(api.app.hand_over_after))


async def hand_over_due(services: Services) -> None:
    """Hand over a few of the conversations that are due, or wait a moment if none is."""
    listed, unanswered = services.settings.workspaces, services.get(UnansweredMessages)
    workspaces = [name for name, workspace in listed.items() if workspace.wecom and workspace.wecom.hand_over_after]
    due: dict[Conversation, DueMessage] = {}
    while workspaces and len(due) < _AT_ONCE and (message := await unanswered.take_due(workspaces)):
        due.setdefault(message.conversation, message)
    await asyncio.gather(*(_hand_over(services, message) for message in due.values()))
    if not due:
        await sleep(_CHECK_EVERY)


async def _hand_over(services: Services, message: DueMessage) -> None:
    unanswered, conversation = services.get(UnansweredMessages), message.conversation
    if message.overdue_ms > _LATE_AFTER_AN_OUTAGE and not message.was_postponed:
        await unanswered.postpone(message, _TIME_TO_CATCH_UP)
        return
    api = Api(services, conversation.workspace)
    # Listed before the state is read, since a later message may begin a new conversation.
    waiting = await unanswered.waiting_in(conversation)
    try:
        if (await kf.read_state(api, conversation.account, conversation.customer)).is_with_the_app:
            if not await unanswered.is_still_due(message):
                return
            await kf.assign(api, conversation.account, conversation.customer)
    except ActionError as error:
        report("kf.hand_over_failed", error, workspace=conversation.workspace, account=conversation.account)
        if isinstance(error, NeedsAdmin) or not isinstance(error, PermanentError):
            usual_wait = _RETRY_FOR_ADMIN_AFTER if isinstance(error, NeedsAdmin) else _RETRY_AFTER
            await unanswered.postpone(message, error.retry_after_ms or usual_wait)
            return
    await unanswered.stop_waiting(waiting)
