"""The fields that genjin assumes in the CRM's documents. `crm.fields` in the settings renames any of them.

The CRM's schemas are not public. Only `_wsId`, `isImportant` and `inArchive` are known names.
"""

from dataclasses import dataclass

FIELDS: dict[str, list[str]] = {
    "objects": [
        *("_wsId", "attaches", "links", "geo", "createdAt", "updatedAt"),
        *("groupId", "stageId", "stageEnteredAt", "isImportant", "inArchive", "sweptBy"),
    ],
    "links": ["model", "id"],
    "geo": ["address"],
    "groups": ["_wsId", "stages"],
    "stages": ["_id"],
    "attaches": [
        "_wsId",
        "status",
        "fileId",
        "name",
        "contentType",
        "size",
        "responseStatus",
        "createdAt",
        "updatedAt",
    ],
    "attach_statuses": ["downloading", "ready", "failed"],
    "chats": ["_wsId", "model", "objectId", "participants", "lastAddition", "createdAt"],
    "dialog_messages": ["_wsId", "chatId", "model", "objectId", "payload", "createdAt"],
    "tokens": ["_wsId", "token", "model", "objectId", "expiresAt", "revoked", "revokedAt"],
    "employees": ["_wsId"],
}
"""The tables of `crm.fields`, each with the names that it can change."""

ID_FIELDS = {"_wsId", "groupId", "stageId", "objectId", "chatId", "fileId"}
DATE_FIELDS = {"stageEnteredAt"}


@dataclass(frozen=True, slots=True)
class Needs:
    """What genjin needs of one kind of document."""

    table: str
    required: tuple[str, ...]
    """If no document of a collection has one of these, the settings cannot be right."""
    optional: tuple[str, ...] = ()
    """A CRM may do without these, so only `genjin doctor` mentions them."""


OBJECTS = Needs("objects", ("_wsId",), ("attaches", "links", "geo", "createdAt", "updatedAt"))
REQUISITIONS = Needs(
    "objects", ("_wsId", "groupId", "stageId", "stageEnteredAt"), ("isImportant", "inArchive", *OBJECTS.optional)
)
GROUPS = Needs("groups", ("_wsId", "stages"))
ATTACHES = Needs("attaches", ("_wsId", "fileId", "name"), ("status", "contentType", "size"))
CHATS = Needs("chats", ("_wsId", "model", "objectId", "participants"))
DIALOG_MESSAGES = Needs("dialog_messages", ("_wsId", "chatId"), ("model", "objectId", "payload", "createdAt"))
TOKENS = Needs("tokens", ("_wsId", "token", "model", "objectId"), ("expiresAt", "revoked", "revokedAt"))
EMPLOYEES = Needs("employees", ("_wsId",))
