"""Where the CRM keeps its documents, and how each workspace is swept."""

from pydantic import Field

from adapters.section import Section
from genjin.actions.crm import Id, SweepDays, SweepInterval
from genjin.durations import Duration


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
    collections: Collections = Collections()
    attachment_check: Duration = "10s"
    """The pause between two looks at an attachment that is still downloading."""
    prefetch: int = Field(default=128, ge=1, le=2000)
    """How many messages one consumer takes from the queue at a time."""


class Archive(Section):
    move_group_id: Id
    days: SweepDays = 30
    every: SweepInterval = "1h"


class CrmWorkspace(Section):
    """The CRM's part of `[workspaces.NAME]`."""

    archive: Archive | None = None
    """With this table, the sweep of requisitions starts by itself."""
