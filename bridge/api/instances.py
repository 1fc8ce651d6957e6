"""Instances of flows, and CRM jobs. An id in a path is percent-encoded, since it can hold `%`, `/` and `#`."""

from typing import Annotated, Any

from fastapi import Query
from pydantic import ConfigDict, Field

from adapters.api_tokens import Caller
from adapters.mongo.filters import InstanceFilter
from adapters.services import Services
from bridge.api.access import AppServices, Manager, Reader, api_router
from bridge.api.shapes import Answer, Bulk, Changed, Given, Page, Paging, Period, Version
from engine.operations import instances as operations
from engine.reports import instances as queries
from genjin.machine.state import Status

router = api_router("instances")


class Which(Period):
    flow: str | None = None
    version: Version | None = None
    status: Status | None = None
    step: str | None = None
    customer: str | None = None
    unknown: bool = False
    """Only those with a message that may or may not have gone out."""
    stuck: bool = False
    """Only those that cannot move until somebody acts."""
    jobs: bool = False
    """CRM jobs in the place of flows' instances."""

    def wanted(self, services: Services, caller: Caller) -> InstanceFilter:
        since, until = self.bounds(services, caller)
        equal = self.model_dump(include=set(Which.model_fields) - set(Period.model_fields))
        return InstanceFilter(since=since, until=until, **equal)


class InstanceListing(Which, Paging):
    pass


class Why(Given):
    reason: str | None = None
    """Kept in the instance's reason and trace."""


class BulkCancel(Which, Why, Bulk):
    pass


class BulkRetry(Which, Bulk):
    pass


class Choice(Given):
    choice: str
    step: str | None = None
    """Needed only when several approvals are open."""


class Approved(Answer):
    id: str
    step: str
    choice: str


class InstanceSummary(Answer):
    id: str
    flow: str
    version: int | None
    status: Status
    step: str | None
    reason: str | None


class TraceLine(Answer):
    """Each kind of line adds fields of its own."""

    model_config = ConfigDict(extra="allow")

    at: str
    kind: str
    step: str | None = None
    text: str


class InstanceDetail(InstanceSummary):
    model_config = ConfigDict(extra="allow")

    entry: int
    customer_id: str | None
    started_at: str | None
    ended_at: str | None
    ctx: dict[str, Any]
    step_entered_at: str | None
    next_timer_at: str | None
    waiting: list[dict[str, Any]]
    error: dict[str, Any] | None
    trace: list[TraceLine]


@router.get("/instances", response_model=Page[InstanceSummary])
async def list_instances(caller: Reader, services: AppServices, given: Annotated[InstanceListing, Query()]) -> Any:
    """In order of start, which `since` and `until` bound."""
    wanted = given.wanted(services, caller)
    return await queries.list_instances(services, caller.workspace, wanted, limit=given.limit, after=given.after)


@router.post("/instances/cancel", response_model=Changed)
async def cancel_instances(caller: Manager, services: AppServices, given: BulkCancel) -> Any:
    """Cancel the running instances that match."""
    given.require_choice()
    wanted = given.wanted(services, caller)
    return await operations.cancel(
        services, caller.workspace, wanted, by=caller.actor, reason=given.reason, dry_run=given.dry_run
    )


@router.post("/instances/retry", response_model=Changed)
async def retry_instances(caller: Manager, services: AppServices, given: BulkRetry) -> Any:
    """Retry the failed and expired instances that match."""
    given.require_choice()
    wanted = given.wanted(services, caller)
    return await operations.retry(services, caller.workspace, wanted, by=caller.actor, dry_run=given.dry_run)


@router.get("/instances/{id:path}", response_model=InstanceDetail, response_model_exclude_unset=True)
async def show_instance(
    caller: Reader, services: AppServices, id: str, entry: Annotated[int | None, Field(ge=1, le=10**9)] = None
) -> Any:
    """The latest entry, unless one is named."""
    return await queries.show_instance(services, caller.workspace, id, entry)


@router.post("/instances/{id:path}/cancel", response_model=Changed)
async def cancel_instance(caller: Manager, services: AppServices, id: str, given: Why | None = None) -> Any:
    """It begins no further action, and withdraws what still waits for an employee."""
    wanted, reason = InstanceFilter(id=id), given.reason if given else None
    return await operations.cancel(services, caller.workspace, wanted, by=caller.actor, reason=reason, dry_run=False)


@router.post("/instances/{id:path}/retry", response_model=Changed)
async def retry_instance(caller: Manager, services: AppServices, id: str) -> Any:
    """It goes on at its step, after the events stored since it ended."""
    return await operations.retry(services, caller.workspace, InstanceFilter(id=id), by=caller.actor, dry_run=False)


@router.post("/instances/{id:path}/approve", response_model=Approved)
async def approve_instance(caller: Manager, services: AppServices, id: str, given: Choice) -> Any:
    """Answer an `askApproval` in the place of the person asked. The first answer wins."""
    return await operations.approve(services, caller.workspace, id, given.choice, by=caller.actor, step=given.step)
