"""What became of each message to a customer."""

from typing import Annotated

from fastapi import Query

from adapters.mongo.filters import MessageFilter
from bridge.api.access import AppServices, Reader, api_router
from bridge.api.shapes import Paging, with_filters
from engine.reports import messages
from engine.reports.messages import ListedMessage
from engine.results import Page

router = api_router("messages")


@with_filters(MessageFilter)
class MessageListing(Paging):
    pass


@router.get("/messages")
async def list_messages(
    caller: Reader, services: AppServices, given: Annotated[MessageListing, Query()]
) -> Page[ListedMessage]:
    """In order of `dueAt`, which `since` and `until` bound."""
    wanted = given.read_filter(MessageFilter, services, caller.workspace)
    return await messages.list_messages(services, caller.workspace, wanted, limit=given.limit, after=given.after)
