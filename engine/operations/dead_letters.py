"""Listing, redriving and discarding dead letters. A listing never shows a message's bytes, which may hold secrets."""

from collections.abc import AsyncIterator, Awaitable, Callable

from pydantic import Field

from adapters.clock import now_ms
from adapters.mongo.audit import Audit
from adapters.mongo.dead_letters import DeadLetter, DeadLetters
from adapters.mongo.filters import LetterFilter, LetterKind
from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances
from adapters.sealing import Sealer
from adapters.services import Services
from engine.operations.bulk import Changed, Obstacle, change_each, describe, up_to_now
from engine.operations.instances import retry_record
from engine.operations.jobs import store_message
from engine.results import InWorkspace, Page, Time
from genjin.errors import InvalidInput, NotFound
from genjin.jsondata import to_bytes
from genjin.times import format_time

_PAGE = 500


class ListedLetter(InWorkspace):
    id: str
    at: Time
    kind: LetterKind
    type: str | None
    instance: str | None
    message_id: str | None
    reason: str
    size: int | None = Field(alias="bytes")
    redrives: int


async def list_dead_letters(
    services: Services, workspace: str, wanted: LetterFilter, *, limit: int = 100, after: str | None = None
) -> Page[ListedLetter]:
    """Oldest first. One that was redriven is listed again only if it fails again."""
    zone = services.settings.workspace(workspace).zone
    letters, following = await services.get(DeadLetters).page(workspace, wanted, limit=limit, after=after)
    items = [ListedLetter.model_validate(dict(letter) | {"at": format_time(letter.at, zone)}) for letter in letters]
    return Page(items=items, next=following)


async def dead_letter_body(services: Services, workspace: str, letter_id: str, *, by: str) -> bytes:
    """The message itself, for mending and publishing again. It may hold secrets, so reading it is audited."""
    letter = await services.get(DeadLetters).one(workspace, letter_id)
    await services.get(Audit).add(workspace, by, "read dead letter", detail=letter_id)
    if letter.body:
        return services.get(Sealer).open(letter.body)
    if letter.kind == "event" and (stored := (await services.get(Inbox).by_key([letter_id])).get(letter_id)):
        return to_bytes(stored.event.data)
    if letter.kind == "job" and (record := await services.get(Instances).get(letter_id)) and record.private:
        return services.get(Instances).whole_trigger(record).private["message"].encode()
    raise NotFound(f"the message of the dead letter {letter_id} is past retention")


async def redrive(services: Services, workspace: str, wanted: LetterFilter, *, by: str, dry_run: bool) -> Changed:
    """A job goes on at the step that failed, under the same idempotency key."""
    return await _change(services, workspace, wanted, _redrive, action="redrive", by=by, dry_run=dry_run)


async def discard(services: Services, workspace: str, wanted: LetterFilter, *, by: str, dry_run: bool) -> Changed:
    """A discarded letter leaves the listing, and nothing is run."""
    return await _change(services, workspace, wanted, _discard, action="discard", by=by, dry_run=dry_run)


async def _change(
    services: Services,
    workspace: str,
    wanted: LetterFilter,
    change: Callable[[Services, DeadLetter, str], Awaitable[None]],
    *,
    action: str,
    by: str,
    dry_run: bool,
) -> Changed:
    letters = services.get(DeadLetters)
    if wanted.id is not None:
        await letters.one(workspace, wanted.id)
    # One that fails again during the change has a later time, and must not be met a second time.
    chosen = up_to_now(wanted)
    count = await letters.count(workspace, chosen)
    if dry_run:
        return Changed(matched=count)
    await services.get(Audit).add(workspace, by, action, detail=f"{count} dead letters: {describe(wanted)}")

    async def pages() -> AsyncIterator[list[DeadLetter]]:
        page, after = await letters.page(workspace, chosen, limit=_PAGE, after=None)
        yield page
        while after:
            page, after = await letters.page(workspace, chosen, limit=_PAGE, after=after)
            yield page

    async def change_one(listed: DeadLetter) -> None:
        try:
            await change(services, await letters.one(workspace, listed.id), by)
        except NotFound:
            raise Obstacle("changedMeanwhile") from None
        except InvalidInput as error:
            raise Obstacle("unreadable", detail=str(error)) from None

    result = await change_each(pages(), change_one)
    if wanted.id and result.refusals:
        raise result.refusals[0].obstacle.to(action, wanted.id)
    return result


async def _redrive(services: Services, letter: DeadLetter, by: str) -> None:
    if letter.kind == "job":
        record = await services.get(Instances).get(letter.id)
        if record is None:
            raise Obstacle("recordGone")
        await retry_record(services, record, by=by, in_bulk=False)
        return
    begun = now_ms()
    if letter.body and letter.message_id:
        await store_message(services, services.get(Sealer).open(letter.body), letter.message_id)
    else:
        await services.get(Inbox).redrive(letter.id)
    await services.get(DeadLetters).redriven(letter.id, begun)


async def _discard(services: Services, letter: DeadLetter, by: str) -> None:
    if not await services.get(DeadLetters).discard(letter):
        raise Obstacle("changedMeanwhile")
