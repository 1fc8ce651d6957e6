"""Everything about one customer."""

from typing import Annotated

from fastapi import Query

from bridge.api.access import AppServices, Reader, api_router
from engine.reports.why import DEFAULT_LIMIT, HIGHEST_LIMIT, Story, why

router = api_router("customers")


@router.get("/customers/{id:path}")
async def customer_story(
    caller: Reader, services: AppServices, id: str, limit: Annotated[int, Query(ge=1, le=HIGHEST_LIMIT)] = DEFAULT_LIMIT
) -> Story:
    """What `genjin why` tells: the latest `limit` events, refusals and instances, as one timeline.

    `id` may also be an alias or a whole name. A name that several customers have is a conflict.
    """
    return await why(services, caller.workspace, id, limit=limit)
