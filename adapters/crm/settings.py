"""Where the CRM keeps its documents, what it calls things, and how each workspace is swept."""

import functools
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from adapters.crm.fields import FIELDS
from adapters.section import Section
from genjin.actions.crm import Id, SweepDays, SweepInterval
from genjin.crm.keys import KEYS, MessageKeys
from genjin.crm.names import Renames, resolve_names
from genjin.durations import Duration
from genjin.errors import InvalidInput


def _usable_keys(renames: Renames) -> Renames:
    resolve_names(KEYS, renames)
    return renames


def _usable_fields(renames: Renames) -> Renames:
    for table, names in resolve_names(FIELDS, renames).items():
        for ours, theirs in names.items():
            if set(theirs) & set("$.\0") or (theirs == "_id" and "_wsId" in names):
                raise InvalidInput(f"{table}.{ours}: a field's name holds no $ or dot, and is not a document's own _id")
    return renames


class Collections(Section):
    attaches: str = "attaches"
    files: str = "fs"
    """The GridFS bucket."""
    groups: str = "groups"
    chats: str = "chats"
    dialog_messages: str = "dialog_messages"
    tokens: str = "ws_object_tokens"
    employees: str = "employees"


class CrmSettings(Section):
    database: str | None = None
    """The CRM's database on the server of `mongo_url`. Default: the one that the URL names."""
    models: dict[str, str] = Field(
        default={name: f"{name}s" for name in ("lead", "deal", "task", "contact", "requisition")}
    )
    """The models that events may name, each with its collection."""
    stored_models: dict[str, str] = Field(default_factory=dict)
    """What chats, links and tokens call a model, where that is not what events call it."""
    requisition_model: str = "requisition"
    """The model that the sweep archives."""
    collections: Collections = Collections()
    fields: Annotated[Renames, AfterValidator(_usable_fields)] = Field(default_factory=dict)
    """The CRM's names for the fields of its documents."""
    id_fields: tuple[str, ...] = ("id", "_id", "*Id", "*Ids")
    """Patterns for the names of a new object's fields that hold ids."""
    date_fields: tuple[str, ...] = ("*At",)
    """Patterns for the names of a new object's fields that hold times."""
    html_suffix: str = Field(default="Html", pattern=r"^[^$.\x00]+$")
    """Added to the name of a Markdown field, it names the field for its HTML."""
    keys: Annotated[Renames, AfterValidator(_usable_keys)] = Field(default_factory=dict)
    """The CRM's names for the keys of its messages."""
    ignored_keys: tuple[str, ...] = ()
    """Keys that producers send for their own use. Any other key that genjin does not know fails its job."""
    attachment_check: Duration = "10s"
    """The pause between two checks of an attachment that is still downloading."""
    prefetch: int = Field(default=128, ge=1, le=2000)
    """How many messages one consumer takes from the queue at a time."""

    @model_validator(mode="after")
    def _stored_models_are_listed(self) -> Self:
        for model in self.stored_models.keys() - self.models.keys():
            raise InvalidInput(f"stored_models names {model}, which is not in crm.models")
        return self

    @functools.cached_property
    def message_keys(self) -> MessageKeys:
        return MessageKeys(self.keys, self.ignored_keys)


class Archive(Section):
    move_group_id: Id
    days: SweepDays = 30
    every: SweepInterval = "1h"


class CrmWorkspace(Section):
    """The CRM's part of `[workspaces.NAME]`."""

    archive: Archive | None = None
    """With this table, the sweep of requisitions starts by itself."""
