"""Messages that could not be read, and jobs that failed for good."""

from typing import Annotated, Any

from fastapi import Query, Response

from adapters.api_tokens import Caller
from adapters.mongo.dead_letters import Kind
from adapters.mongo.filters import LetterFilter
from adapters.services import Services
from bridge.api.access import Admin, AppServices, Manager, Reader, api_router
from bridge.api.shapes import Answer, Bulk, Changed, Page, Paging, Period
from engine.operations import dead_letters

router = api_router("dead-letters")

_BYTES = "application/octet-stream"


class WhichLetters(Period):
    kind: Kind | None = None
    type: str | None = None
    """A job's or an event's type, such as requestUrl."""

    def wanted(self, services: Services, caller: Caller) -> LetterFilter:
        since, until = self.bounds(services, caller)
        return LetterFilter(kind=self.kind, type=self.type, since=since, until=until)


class LetterListing(WhichLetters, Paging):
    pass


class BulkChange(WhichLetters, Bulk):
    pass


class DeadLetter(Answer):
    id: str
    at: str
    kind: Kind
    type: str | None
    instance: str | None
    message_id: str | None
    reason: str
    bytes: int | None
    redrives: int


@router.get("/dead-letters", response_model=Page[DeadLetter])
async def list_dead_letters(caller: Reader, services: AppServices, given: Annotated[LetterListing, Query()]) -> Any:
    """Oldest first, without their bytes."""
    wanted = given.wanted(services, caller)
    return await dead_letters.list_dead_letters(
        services, caller.workspace, wanted, limit=given.limit, after=given.after
    )


@router.post("/dead-letters/redrive", response_model=Changed)
async def redrive_dead_letters(caller: Manager, services: AppServices, given: BulkChange) -> Any:
    given.require_choice()
    wanted = given.wanted(services, caller)
    return await dead_letters.redrive(services, caller.workspace, wanted, by=caller.actor, dry_run=given.dry_run)


@router.post("/dead-letters/discard", response_model=Changed)
async def discard_dead_letters(caller: Admin, services: AppServices, given: BulkChange) -> Any:
    given.require_choice()
    wanted = given.wanted(services, caller)
    return await dead_letters.discard(services, caller.workspace, wanted, by=caller.actor, dry_run=given.dry_run)


@router.get(
    "/dead-letters/{id:path}",
    response_class=Response,
    responses={200: {"content": {_BYTES: {"schema": {"type": "string", "contentMediaType": _BYTES}}}}},
)
async def show_dead_letter(caller: Admin, services: AppServices, id: str) -> Response:
    """The message's bytes. They may hold secrets, so reading them is audited."""
    body = await dead_letters.dead_letter_body(services, caller.workspace, id, by=caller.actor)
    return Response(body, media_type=_BYTES, headers={"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})


@router.post("/dead-letters/{id:path}/redrive", response_model=Changed)
async def redrive_dead_letter(caller: Manager, services: AppServices, id: str) -> Any:
    """A job goes on at the step that failed. A message is read again."""
    return await dead_letters.redrive(services, caller.workspace, LetterFilter(id=id), by=caller.actor, dry_run=False)


@router.post("/dead-letters/{id:path}/discard", response_model=Changed)
async def discard_dead_letter(caller: Admin, services: AppServices, id: str) -> Any:
    """Give it up, as after publishing a mended message in its place."""
    return await dead_letters.discard(services, caller.workspace, LetterFilter(id=id), by=caller.actor, dry_run=False)
