"""The CRM's documents and the queries for them, under the names that the settings give."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any, Literal

from bson import ObjectId

from adapters.crm.fields import DATE_FIELDS, FIELDS, ID_FIELDS
from adapters.crm.settings import CrmSettings
from adapters.mongo.connection import Document
from genjin.actions.crm import Geo
from genjin.crm.names import plain_spelling, resolve_names
from genjin.errors import PermanentError
from genjin.jsondata import JsonObject, digest

StoredId = ObjectId | str

HEX_ID = re.compile(r"^[0-9a-fA-F]{24}$")


def stored_id(text: str) -> StoredId:
    """Mongoose stores 24 hex digits as an ObjectId."""
    return ObjectId(text) if HEX_ID.fullmatch(text) else text


def derived_id(*parts: object) -> ObjectId:
    """A repeat of a job derives the same id, and so creates nothing new."""
    return ObjectId(digest(*parts, length=24))


def mismatch(problem: str, setting: str) -> PermanentError:
    return PermanentError("schema_mismatch", f"{problem}: give the CRM's name in {setting}, and run `genjin doctor`")


class Table(dict[str, str]):
    """The CRM's name for each field of one kind of document, by genjin's name."""

    def write(self, **fields: Any) -> Document:
        return {self[name]: value for name, value in fields.items()}

    def read(self, document: Document) -> Document:
        return {ours: document[theirs] for ours, theirs in self.items() if theirs in document}

    def in_workspace(self, workspace: str) -> Document:
        return {self["_wsId"]: stored_id(workspace)}

    def one(self, workspace: str, document_id: StoredId) -> Document:
        return {"_id": document_id, **self.in_workspace(workspace)}

    def some(self, workspace: str, ids: Iterable[StoredId]) -> Document:
        return {"_id": {"$in": list(ids)}, **self.in_workspace(workspace)}

    def in_another_workspace(self, workspace: str, ids: Iterable[StoredId]) -> Document:
        return {"_id": {"$in": list(ids)}, self["_wsId"]: {"$exists": True, "$nin": [stored_id(workspace), workspace]}}

    def usable(self, field: str) -> Document:
        """A query for documents that have the field, with a type that genjin's other queries would match."""
        if field in DATE_FIELDS:
            return {self[field]: {"$type": "date"}}
        return {self[field]: {"$exists": True} | ({"$not": HEX_ID} if field in ID_FIELDS else {})}


@dataclass(frozen=True, slots=True, kw_only=True)
class Attachment:
    id: StoredId
    state: Literal["ready", "downloading", "failed"]
    says_it_is_downloading: bool
    """False for one that counts as downloading only because it has no file, or a status that genjin does not know."""
    file_id: object
    name: str
    content_type: str
    response_status: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ObjectToken:
    workspace: str
    model: str
    object_id: StoredId
    revoked: bool
    expires: object
    """A date, epoch milliseconds or text; None for never."""


class Schema:
    def __init__(self, settings: CrmSettings) -> None:
        self._settings = settings
        self.tables = {table: Table(names) for table, names in resolve_names(FIELDS, settings.fields).items()}
        self.objects = self.tables["objects"]
        self.groups = self.tables["groups"]
        self.attaches = self.tables["attaches"]
        self.attach_statuses = self.tables["attach_statuses"]
        self.chats = self.tables["chats"]
        self.dialog_messages = self.tables["dialog_messages"]
        self.tokens = self.tables["tokens"]
        self.stored_models = {model: settings.stored_models.get(model, model) for model in settings.models}
        """What documents call each model that messages name."""
        self.reserved_fields = ["_id", *(self.objects[name] for name in ("_wsId", "attaches", "links", "geo"))]

    def read_attachment(self, document: Document) -> Attachment:
        fields, statuses = self.attaches.read(document), self.attach_statuses
        status, file_id = fields.get("status"), fields.get("fileId")
        ready = status in (None, statuses["ready"]) and file_id is not None
        return Attachment(
            id=document["_id"],
            state="failed" if status in (statuses["failed"], "error") else "ready" if ready else "downloading",
            says_it_is_downloading=status == statuses["downloading"],
            file_id=file_id,
            name=str(fields.get("name") or "file"),
            content_type=str(fields.get("contentType") or ""),
            response_status=fields.get("responseStatus", 200),
        )

    def read_token(self, document: Document) -> ObjectToken:
        fields = self.tokens.read(document)
        stored_model = str(fields.get("model"))
        return ObjectToken(
            workspace=str(fields.get("_wsId")),
            model=next((model for model, stored in self.stored_models.items() if stored == stored_model), stored_model),
            object_id=stored_id(str(fields.get("objectId"))),
            revoked=bool(fields.get("revoked") or fields.get("revokedAt")),
            expires=fields.get("expiresAt"),
        )

    def new_object(
        self,
        *,
        fields: JsonObject,
        markdown: Mapping[str, str],
        html: Mapping[str, str],
        attaches: Sequence[StoredId],
        links: Sequence[Document],
        geo: Geo | None,
        now: datetime,
    ) -> Document:
        """`fields` are the producer's, so they already have the CRM's names."""
        names = self.objects
        document = {**names.write(createdAt=now, updatedAt=now), **self._stored_value("", fields), **markdown}
        document |= {name + self._settings.html_suffix: text for name, text in html.items()}
        document |= names.write(attaches=list(attaches), links=list(links))
        if names["stageId"] in fields:
            document.setdefault(names["stageEnteredAt"], now)
        if geo:
            point = {"type": "Point", "coordinates": [geo.lng, geo.lat]}
            document[names["geo"]] = point | self.tables["geo"].write(address=geo.address)
        return document

    def _stored_value(self, name: str, value: Any) -> Any:
        """JSON has neither ids nor dates, so a field's name tells them: `groupId`, `tagIds`, `dueAt`."""
        if isinstance(value, dict):
            return {inner: self._stored_value(inner, item) for inner, item in value.items()}
        if isinstance(value, list):
            return [self._stored_value(name, item) for item in value]
        if not isinstance(value, str):
            return value
        if self.is_id_field(name):
            return stored_id(value)
        if self.is_date_field(name):
            with suppress(ValueError, OverflowError):
                if (moment := datetime.fromisoformat(value)).tzinfo:
                    return moment.astimezone(UTC)
        return value

    def is_id_field(self, name: str) -> bool:
        return name in (self.objects["groupId"], self.objects["stageId"]) or _matches(name, self._settings.id_fields)

    def is_date_field(self, name: str) -> bool:
        return name == self.objects["stageEnteredAt"] or _matches(name, self._settings.date_fields)

    def references(self, fields: JsonObject, kind: str) -> dict[str, list[StoredId]]:
        """By field, the ids of one kind of document: those in `contactId`, `_contactId` or `contact_ids`, say."""
        spellings = {
            plain_spelling(pattern.replace("*", kind)) for pattern in self._settings.id_fields if "*" in pattern
        }
        if kind == "group":
            spellings.add(plain_spelling(self.objects["groupId"]))
        return {
            name: [stored_id(item) for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]
            for name, value in fields.items()
            if plain_spelling(name) in spellings
        }

    def link(self, model: str, object_id: StoredId) -> Document:
        return self.tables["links"].write(model=self.stored_models[model], id=object_id)

    def require_known_links(self, document: Document) -> None:
        """If none of an object's links has the keys that genjin writes, the CRM would not read a new one."""
        keys, links = self.tables["links"].values(), document.get(self.objects["links"])
        items = [link if isinstance(link, dict) else {} for link in links] if isinstance(links, list) else []
        if items and not any(item.keys() >= set(keys) for item in items):
            theirs = ", ".join(list(items[0])[:10]) or "no keys"
            problem = f"the links of {document['_id']} lack {' or '.join(keys)}, and have {theirs}"
            raise mismatch(problem, "[crm.fields.links]")

    def participants(self, chat: Document) -> list[Any]:
        name = self.chats["participants"]
        if any(isinstance(participant, dict) for participant in chat.get(name) or ()):
            message = (
                f"{name} of the chat {chat['_id']} is a list of documents, and genjin can add only to a list of ids"
            )
            raise PermanentError("schema_mismatch", message)
        return list(chat.get(name) or ())

    def stages(self, group: Document) -> list[Any]:
        """A group's stage ids, from first to last."""
        key, stages = self.tables["stages"]["_id"], group.get(self.groups["stages"]) or []
        if any(isinstance(stage, dict) and stage.get(key) is None for stage in stages):
            raise mismatch(f"a stage of the group {group['_id']} has no {key}", "[crm.fields.stages]")
        return [stage[key] if isinstance(stage, dict) else stage for stage in stages]


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
