"""Listing, redriving and discarding dead letters. A listing never shows a message's bytes, which may hold secrets."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from typing import get_args

from adapters.clock import now_ms
from adapters.mongo.audit import Audit
from adapters.mongo.connection import Document
from adapters.mongo.dead_letters import DeadLetters, Kind
from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances
from adapters.sealing import Sealer
from adapters.services import Services
from engine.operations.instances import change_each, retry_row
from engine.operations.jobs import store_message
from engine.reports.paging import between, page
from genjin.errors import Conflict, InvalidInput, NotFound
from genjin.jsondata import JsonObject
from genjin.times import format_time

_LISTED = ("kind", "type", "instance", "messageId", "reason", "bytes")


@dataclass(frozen=True, kw_only=True)
class LetterFilter:
    id: str | None = None
    kind: str | None = None
    """message (it could not be read), job (it failed for good) or event (it could not be routed)."""
    type: str | None = None
    since: int | None = None
    until: int | None = None


def _query(workspace: str, wanted: LetterFilter) -> Document:
    if wanted.kind not in (None, *get_args(Kind)):
        raise InvalidInput(f"{wanted.kind!r} is not a kind of dead letter: use one of {', '.join(get_args(Kind))}")
    equal = {"_id": wanted.id, "kind": wanted.kind, "type": wanted.type}
    query = {"workspace": workspace, "status": "open"} | {n: value for n, value in equal.items() if value is not None}
    return query | between("at", wanted.since, wanted.until)


async def list_dead_letters(
    services: Services, workspace: str, wanted: LetterFilter, *, limit: int = 100, after: str | None = None
) -> JsonObject:
    """`{items, next}`, oldest first. One that was redriven is listed again only if it fails again."""
    letters, zone = services.get(DeadLetters).collection, services.settings.workspace(workspace).zone
    found, more = await page(letters, _query(workspace, wanted), {"body": False}, by="at", limit=limit, after=after)
    items = [
        {"id": letter["_id"], "at": format_time(letter["at"], zone), "redrives": letter.get("redrives", 0)}
        | {name: letter.get(name) for name in _LISTED}
        for letter in found
    ]
    return {"items": items, "next": more}


async def dead_letter_body(services: Services, workspace: str, letter_id: str, *, by: str) -> bytes:
    """The message itself, for mending and publishing again. It may hold secrets, so reading it is audited."""
    letter = await _letter(services, workspace, letter_id)
    await services.get(Audit).add(workspace, by, "read dead letter", detail=letter_id)
    if letter["kind"] == "message":
        return services.get(Sealer).open(letter["body"])
    if letter["kind"] == "event":
        stored = await services.get(Inbox).collection.find_one({"_id": letter_id})
        text = stored["data"] if stored else None
    else:
        row = await services.get(Instances).get(letter_id)
        text = services.get(Instances).whole_trigger(row).private["message"] if row and row.get("private") else None
    if text is None:
        raise NotFound(f"the message of the dead letter {letter_id} is past retention")
    return str(text).encode()


async def redrive(services: Services, workspace: str, wanted: LetterFilter, *, by: str, dry_run: bool) -> JsonObject:
    """`{matched, changed, refused}`. A job goes on at the step that failed, under the same idempotency key."""
    return await _change(services, workspace, wanted, _redrive, action="redrive", by=by, dry_run=dry_run)


async def discard(services: Services, workspace: str, wanted: LetterFilter, *, by: str, dry_run: bool) -> JsonObject:
    """`{matched, changed, refused}`. It leaves the listing, and nothing is run."""
    return await _change(services, workspace, wanted, _discard, action="discard", by=by, dry_run=dry_run)


async def _change(
    services: Services,
    workspace: str,
    wanted: LetterFilter,
    change: Callable[[Services, Document, str], Awaitable[None]],
    *,
    action: str,
    by: str,
    dry_run: bool,
) -> JsonObject:
    letters, query = services.get(DeadLetters).collection, _query(workspace, wanted)
    if wanted.id is not None:
        await _letter(services, workspace, wanted.id)
    if dry_run:
        return {"matched": await letters.count_documents(query), "changed": 0, "refused": []}
    ids = [letter["_id"] async for letter in letters.find(query, {"_id": True})]
    chosen = ", ".join(f"{name}={value}" for name, value in asdict(wanted).items() if value) or "all"
    await services.get(Audit).add(workspace, by, action, detail=f"{len(ids)} dead letters: {chosen}")

    async def one(letter_id: str) -> None:
        try:
            await change(services, await _letter(services, workspace, letter_id), by)
        except (InvalidInput, NotFound, Conflict) as error:
            raise Conflict(f"{letter_id}: {error}") from None

    result = await change_each(ids, one)
    if wanted.id and result["refused"]:
        raise Conflict(f"cannot {action} {result['refused'][0]}")
    return result


async def _redrive(services: Services, letter: Document, by: str) -> None:
    if letter["kind"] == "job":
        row = await services.get(Instances).get(letter["_id"])
        if row is None:
            raise NotFound("its job's record is gone")
        await retry_row(services, row, by=by, in_bulk=False)
        return
    begun = now_ms()
    if letter["kind"] == "message":
        await store_message(services, services.get(Sealer).open(letter["body"]), letter["messageId"])
    else:
        await services.get(Inbox).again(letter["_id"], "bulk", 0, tries=1)
    await services.get(DeadLetters).redriven(letter["_id"], begun)


async def _discard(services: Services, letter: Document, by: str) -> None:
    as_seen = {"_id": letter["_id"], "status": "open", "at": letter["at"]}
    result = await services.get(DeadLetters).collection.update_one(as_seen, {"$set": {"status": "discarded"}})
    if not result.modified_count:
        raise Conflict("it changed meanwhile")


async def _letter(services: Services, workspace: str, letter_id: str) -> Document:
    query = _query(workspace, LetterFilter(id=letter_id))
    letter: Document | None = await services.get(DeadLetters).collection.find_one(query)
    if letter is None:
        raise NotFound(f"the workspace {workspace} has no open dead letter {letter_id}")
    return letter
