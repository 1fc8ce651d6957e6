"""Everything about one customer."""

from typing import Annotated, Any

from fastapi import Query
from pydantic import ConfigDict

from bridge.api.access import AppServices, Reader, api_router
from bridge.api.instances import InstanceSummary, TraceLine
from bridge.api.shapes import Answer
from engine.reports.why import DEFAULT_LIMIT, MOST, why

router = api_router("customers")


class TimelineLine(TraceLine):
    """`kind` is `received`, `notStarted` or that of a trace line. Each adds fields of its own."""

    flow: str | None
    instance: str | None


class CustomerInstance(InstanceSummary):
    model_config = ConfigDict(extra="allow")

    waiting: list[dict[str, Any]]


class Story(Answer):
    customer_id: str
    found: bool
    """False if no event, refusal or instance is known for this id."""
    timeline: list[TimelineLine]
    instances: list[CustomerInstance]
    omitted: list[str]
    """What has earlier items than `limit` let through."""


@router.get("/customers/{id:path}", response_model=Story)
async def customer_story(
    caller: Reader, services: AppServices, id: str, limit: Annotated[int, Query(ge=1, le=MOST)] = DEFAULT_LIMIT
) -> Any:
    """What `genjin why` tells: the latest `limit` events, refusals and instances, as one timeline."""
    return await why(services, caller.workspace, id, limit=limit)
