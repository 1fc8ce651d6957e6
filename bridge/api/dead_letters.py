"""Messages that could not be read, and jobs that failed for good."""

from typing import Annotated

from fastapi import Query, Response

from adapters.api_tokens import Caller
from adapters.mongo.filters import LetterFilter
from adapters.mongo.workspaces import Workspaces
from adapters.services import Services
from bridge.api.access import Admin, AppServices, Manager, Reader, api_router
from bridge.api.shapes import Bulk, Paging, with_filters
from engine.operations import dead_letters
from engine.operations.bulk import Changed
from engine.operations.dead_letters import ListedLetter
from engine.reports.across import page_across
from engine.results import Page

router = api_router("dead-letters")

_BYTES = "application/octet-stream"


@with_filters(LetterFilter)
class LetterListing(Paging):
    pass


@with_filters(LetterFilter)
class BulkChange(Bulk):
    pass


async def _workspace_of(services: Services, caller: Caller, letter_id: str) -> str:
    return caller.only_workspace or await services.get(Workspaces).of_dead_letter(letter_id)


@router.get("/dead-letters")
async def list_dead_letters(
    caller: Reader, services: AppServices, given: Annotated[LetterListing, Query()]
) -> Page[ListedLetter]:
    """Oldest first, without their bytes. A token for all workspaces gets one workspace after another."""

    async def read_page(workspace: str, limit: int, after: str | None) -> Page[ListedLetter]:
        wanted = given.read_filter(LetterFilter, services, workspace)
        return await dead_letters.list_dead_letters(services, workspace, wanted, limit=limit, after=after)

    if caller.only_workspace:
        return await read_page(caller.only_workspace, given.limit, given.after)
    return await page_across(await services.get(Workspaces).with_dead_letters(), read_page, given.limit, given.after)


@router.post("/dead-letters/redrive")
async def redrive_dead_letters(caller: Manager, services: AppServices, given: BulkChange) -> Changed:
    wanted = given.read_filter(LetterFilter, services, caller.workspace)
    return await dead_letters.redrive(services, caller.workspace, wanted, by=caller.actor, dry_run=given.dry_run)


@router.post("/dead-letters/discard")
async def discard_dead_letters(caller: Admin, services: AppServices, given: BulkChange) -> Changed:
    wanted = given.read_filter(LetterFilter, services, caller.workspace)
    return await dead_letters.discard(services, caller.workspace, wanted, by=caller.actor, dry_run=given.dry_run)


@router.get(
    "/dead-letters/{id:path}",
    response_class=Response,
    responses={200: {"content": {_BYTES: {"schema": {"type": "string", "contentMediaType": _BYTES}}}}},
)
async def show_dead_letter(caller: Admin, services: AppServices, id: str) -> Response:
    """The message's bytes. They may hold secrets, so reading them is audited."""
    workspace = await _workspace_of(services, caller, id)
    body = await dead_letters.dead_letter_body(services, workspace, id, by=caller.actor)
    return Response(body, media_type=_BYTES, headers={"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})


@router.post("/dead-letters/{id:path}/redrive")
async def redrive_dead_letter(caller: Manager, services: AppServices, id: str) -> Changed:
    """A job goes on at the step that failed. A message is read again."""
    workspace = await _workspace_of(services, caller, id)
    return await dead_letters.redrive(services, workspace, LetterFilter(id=id), by=caller.actor, dry_run=False)


@router.post("/dead-letters/{id:path}/discard")
async def discard_dead_letter(caller: Admin, services: AppServices, id: str) -> Changed:
    """Give it up, as after publishing a mended message in its place."""
    workspace = await _workspace_of(services, caller, id)
    return await dead_letters.discard(services, workspace, LetterFilter(id=id), by=caller.actor, dry_run=False)
