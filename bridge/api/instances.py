"""Instances of flows, and CRM jobs. An id in a path is percent-encoded, since it can contain `%`, `/` and `#`."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

from adapters.api_tokens import Caller
from adapters.mongo.filters import InstanceFilter
from adapters.mongo.workspaces import Workspaces
from adapters.services import Services
from bridge.api.access import AppServices, Manager, Reader, api_router
from bridge.api.shapes import Bulk, Given, Paging, with_filters
from engine.operations import instances as operations
from engine.operations.bulk import Changed
from engine.operations.instances import Approved
from engine.reports import instances as queries
from engine.reports.across import page_across
from engine.reports.instances import InstanceDetail, InstanceSummary
from engine.results import Page

router = api_router("instances")


@with_filters(InstanceFilter)
class InstanceListing(Paging):
    pass


class Why(Given):
    reason: str | None = None
    """Kept in the instance's reason and trace."""


@with_filters(InstanceFilter)
class BulkCancel(Why, Bulk):
    pass


@with_filters(InstanceFilter)
class BulkRetry(Bulk):
    pass


class Choice(Given):
    choice: str
    step: str | None = None
    """Needed only when several approvals are open."""


async def _workspace_of(services: Services, caller: Caller, instance: str) -> str:
    return caller.only_workspace or await services.get(Workspaces).of_instance(instance)


@router.get("/instances")
async def list_instances(
    caller: Reader, services: AppServices, given: Annotated[InstanceListing, Query()]
) -> Page[InstanceSummary]:
    """In order of start, which `since` and `until` bound. A token for all workspaces gets one after another."""

    async def read_page(workspace: str, limit: int, after: str | None) -> Page[InstanceSummary]:
        wanted = given.read_filter(InstanceFilter, services, workspace)
        return await queries.list_instances(services, workspace, wanted, limit=limit, after=after)

    if caller.only_workspace:
        return await read_page(caller.only_workspace, given.limit, given.after)
    return await page_across(await services.get(Workspaces).with_instances(), read_page, given.limit, given.after)


@router.post("/instances/cancel")
async def cancel_instances(caller: Manager, services: AppServices, given: BulkCancel) -> Changed:
    """Cancel the running instances that match."""
    wanted = given.read_filter(InstanceFilter, services, caller.workspace)
    return await operations.cancel(
        services, caller.workspace, wanted, by=caller.actor, reason=given.reason, dry_run=given.dry_run
    )


@router.post("/instances/retry")
async def retry_instances(caller: Manager, services: AppServices, given: BulkRetry) -> Changed:
    """Retry the failed and expired instances that match."""
    wanted = given.read_filter(InstanceFilter, services, caller.workspace)
    return await operations.retry(services, caller.workspace, wanted, by=caller.actor, dry_run=given.dry_run)


@router.get("/instances/{id:path}")
async def show_instance(
    caller: Reader, services: AppServices, id: str, entry: Annotated[int | None, Field(ge=1, le=10**9)] = None
) -> InstanceDetail:
    """The latest entry, unless one is named."""
    workspace = await _workspace_of(services, caller, id)
    return await queries.show_instance(services, workspace, id, entry)


@router.post("/instances/{id:path}/cancel")
async def cancel_instance(caller: Manager, services: AppServices, id: str, given: Why | None = None) -> Changed:
    """It begins no further action, and withdraws what still waits for an employee."""
    wanted, reason = InstanceFilter(id=id), given.reason if given else None
    workspace = await _workspace_of(services, caller, id)
    return await operations.cancel(services, workspace, wanted, by=caller.actor, reason=reason, dry_run=False)


@router.post("/instances/{id:path}/retry")
async def retry_instance(caller: Manager, services: AppServices, id: str) -> Changed:
    """It goes on at its step, after the events stored since it ended."""
    workspace = await _workspace_of(services, caller, id)
    return await operations.retry(services, workspace, InstanceFilter(id=id), by=caller.actor, dry_run=False)


@router.post("/instances/{id:path}/approve")
async def approve_instance(caller: Manager, services: AppServices, id: str, given: Choice) -> Approved:
    """Answer an `askApproval` in the place of the person asked. The first answer wins."""
    workspace = await _workspace_of(services, caller, id)
    return await operations.approve(services, workspace, id, given.choice, by=caller.actor, step=given.step)
