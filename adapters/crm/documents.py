"""Everything that genjin assumes about the CRM's documents. To fit another schema, change this module.

The CRM's schemas are not public. Only `_wsId`, `isImportant` and `inArchive` are known names; the rest are ours.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from bson import ObjectId

from adapters.mongo.connection import Document
from genjin.actions.crm import Geo
from genjin.jsondata import JsonObject, digest

StoredId = ObjectId | str

WORKSPACE = "_wsId"

_HEX_ID = re.compile(r"[0-9a-fA-F]{24}")


def stored_id(text: str) -> StoredId:
    """Mongoose stores 24 hex digits as an ObjectId."""
    return ObjectId(text) if _HEX_ID.fullmatch(text) else text


def derived_id(*parts: object) -> ObjectId:
    """The same on a repeat, which therefore creates nothing new."""
    return ObjectId(digest(*parts, length=24))


def in_workspace(workspace: str) -> Document:
    return {WORKSPACE: stored_id(workspace)}


def one(workspace: str, document_id: StoredId) -> Document:
    return {"_id": document_id, **in_workspace(workspace)}


def some(workspace: str, ids: Iterable[StoredId]) -> Document:
    return {"_id": {"$in": list(ids)}, **in_workspace(workspace)}


def in_another_workspace(workspace: str, ids: Iterable[StoredId]) -> Document:
    return {"_id": {"$in": list(ids)}, WORKSPACE: {"$exists": True, "$nin": [stored_id(workspace), workspace]}}


# Attachments

ATTACHMENT_FILE = "fileId"
ATTACHMENT_UNFINISHED: Document = {"status": "downloading"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Attachment:
    id: StoredId
    state: Literal["ready", "downloading", "failed"]
    file_id: object
    name: str
    content_type: str
    response_status: int


def read_attachment(document: Document) -> Attachment:
    status, file_id = document.get("status"), document.get(ATTACHMENT_FILE)
    ready = status in (None, "ready") and file_id is not None
    return Attachment(
        id=document["_id"],
        state="failed" if status in ("failed", "error") else "ready" if ready else "downloading",
        file_id=file_id,
        name=str(document.get("name") or "file"),
        content_type=str(document.get("contentType") or ""),
        response_status=document.get("responseStatus", 200),
    )


def attachment_begun(file_id: ObjectId, name: str, content_type: str, response_status: int, now: datetime) -> Document:
    return {
        ATTACHMENT_FILE: file_id,
        "name": name,
        "contentType": content_type,
        "responseStatus": response_status,
        "createdAt": now,
    }


def attachment_finished(size: int, now: datetime) -> Document:
    return {"status": "ready", "size": size, "updatedAt": now}


# Objects

RESERVED_FIELDS = ("_id", WORKSPACE, "attaches", "links", "geo")


def stored_field(name: str, value: Any) -> Any:
    """JSON has neither ids nor dates, so a field's name tells them: `groupId`, `tagIds`, `dueAt`."""
    if isinstance(value, dict):
        return {inner: stored_field(inner, item) for inner, item in value.items()}
    if isinstance(value, list):
        return [stored_field(name, item) for item in value]
    if isinstance(value, str) and (name in ("id", "_id") or name.endswith(("Id", "Ids"))):
        return stored_id(value)
    if isinstance(value, str) and name.endswith("At"):
        with suppress(ValueError, OverflowError):
            if (moment := datetime.fromisoformat(value)).tzinfo:
                return moment.astimezone(UTC)
    return value


def references(fields: JsonObject, kind: str) -> dict[str, list[StoredId]]:
    """The ids that fields such as `contactId` and `contactIds` hold for one kind of document, by field."""
    given = {name: fields[name] for name in (f"{kind}Id", f"{kind}Ids") if name in fields}
    return {
        name: [stored_id(item) for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]
        for name, value in given.items()
    }


def link(model: str, object_id: StoredId) -> Document:
    return {"model": model, "id": object_id}


def new_object(
    *,
    fields: JsonObject,
    markdown: Mapping[str, str],
    html: Mapping[str, str],
    attaches: Sequence[StoredId],
    links: Sequence[Document],
    geo: Geo | None,
    now: datetime,
) -> Document:
    document = {"createdAt": now, "updatedAt": now, **stored_field("", fields), **markdown}
    document |= {f"{name}Html": text for name, text in html.items()}
    document |= {"attaches": list(attaches), "links": list(links)}
    if STAGE in fields:
        document.setdefault(STAGE_ENTERED, now)
    if geo:
        document["geo"] = {"type": "Point", "coordinates": [geo.lng, geo.lat], "address": geo.address}
    return document


def linking_back(model: str, object_id: StoredId) -> Document:
    return {"$addToSet": {"links": link(model, object_id)}}


# Chats and dialogs

CHAT_INDEX = [("objectId", 1)]
PARTICIPANTS = "participants"
LAST_ADDITION = "lastAddition"
"""genjin's own: which job last added whom, so that its repeat gives the same answer."""


def chat_of(workspace: str, model: str, object_id: StoredId) -> Document:
    return {**in_workspace(workspace), "model": model, "objectId": object_id}


def new_chat(now: datetime) -> Document:
    return {PARTICIPANTS: [], "createdAt": now}


def dialog_message(chat: Document, payload: Any, now: datetime) -> Document:
    return {
        "chatId": chat["_id"],
        "model": chat["model"],
        "objectId": chat["objectId"],
        "payload": payload,
        "createdAt": now,
    }


# Object tokens

TOKEN = "token"


@dataclass(frozen=True, slots=True, kw_only=True)
class ObjectToken:
    workspace: str
    model: str
    object_id: StoredId
    revoked: bool
    expires: object
    """A date, epoch milliseconds or text; None for never."""


def read_token(document: Document) -> ObjectToken:
    return ObjectToken(
        workspace=str(document.get(WORKSPACE)),
        model=str(document.get("model")),
        object_id=stored_id(str(document.get("objectId"))),
        revoked=bool(document.get("revoked") or document.get("revokedAt")),
        expires=document.get("expiresAt"),
    )


# Requisitions

REQUISITION = "requisition"
GROUP = "groupId"
STAGE = "stageId"
STAGE_ENTERED = "stageEnteredAt"
IMPORTANT = "isImportant"
ARCHIVED = "inArchive"
SWEPT_BY = "sweptBy"
"""genjin's own: the sweep that last changed it, so that the counts are right after a crash."""

DUE_INDEX = [(WORKSPACE, 1), (GROUP, 1), (STAGE, 1), (ARCHIVED, 1), (STAGE_ENTERED, 1)]


def stages(group: Document) -> list[Any]:
    """A group's stage ids, from first to last."""
    return [stage.get("_id") if isinstance(stage, dict) else stage for stage in group.get("stages") or []]


def due(workspace: str, group: Document, entered_by: datetime) -> Document:
    return {
        **in_workspace(workspace),
        GROUP: group["_id"],
        STAGE: {"$eq": stages(group)[-1]},
        ARCHIVED: {"$ne": True},
        STAGE_ENTERED: {"$lte": entered_by},
    }


def archived(now: datetime) -> Document:
    return {ARCHIVED: True, "updatedAt": now}


def moved(group: Document, now: datetime) -> Document:
    return {GROUP: group["_id"], STAGE: next(iter(stages(group)), None), STAGE_ENTERED: now, "updatedAt": now}
