"""Everything that genjin assumes about the CRM's documents. To fit another schema, change this module.

The CRM's schemas are not public. Only `_wsId`, `isImportant` and `inArchive` are known names; the rest are ours.
"""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from bson import ObjectId

from adapters.mongo.connection import Document
from genjin.jsondata import digest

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
