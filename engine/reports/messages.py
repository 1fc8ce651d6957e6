"""What became of each message to a customer."""

from zoneinfo import ZoneInfo

from pydantic import Field, computed_field

from adapters.mongo.filters import MessageFilter
from adapters.mongo.message_search import MessageSearch
from adapters.mongo.messages import StoredMessage
from adapters.services import Services
from engine import wording
from engine.results import Page, Result, Time, optional_time
from genjin.machine.messages import MessageStatus


class MessageOutcome(Result):
    status: MessageStatus
    reason: str = Field(description="A code: one of genjin's own, or that of an error.")
    detail: str | None = Field(description="The words that came with an error.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def explanation(self) -> str:
        """The reason, in words."""
        return wording.message_reason(self.reason, self.detail)


class ListedMessage(MessageOutcome):
    instance: str
    flow: str
    version: int
    step: str
    customer_id: str | None = Field(description="For a message to a group, the group's id.")
    employee_id: str | None
    text: str
    due_at: Time = Field(description="When it was first free to go. While it is held, when it will be.")
    sent_at: Time | None


async def list_messages(
    services: Services,
    workspace: str,
    wanted: MessageFilter,
    *,
    limit: int = 100,
    after: str | None = None,
    newest_first: bool = False,
) -> Page[ListedMessage]:
    """In the order in which they fell due."""
    zone = services.settings.workspace(workspace).zone
    messages, following = await services.get(MessageSearch).page(
        workspace, wanted, limit=limit, after=after, newest_first=newest_first
    )
    return Page(items=[listed_message(message, zone) for message in messages], next=following)


def listed_message(message: StoredMessage, zone: ZoneInfo) -> ListedMessage:
    times = {"due_at": optional_time(message.due_at, zone), "sent_at": optional_time(message.sent_at, zone)}
    return ListedMessage.model_validate(dict(message) | times | {"customer_id": message.customer})
