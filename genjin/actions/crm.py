"""The actions that read and change the CRM's own documents."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from genjin import limits
from genjin.actions.contract import Contract
from genjin.durations import SECOND, Duration, parse_duration
from genjin.errors import InvalidInput, PermanentError
from genjin.jsondata import JsonObject
from genjin.model import Model

Id = Annotated[str, StringConstraints(min_length=1, max_length=limits.ID_BYTES)]

SWEEP_WORKFLOW = "ScheduledSweep"
SWEEP_ACTIVITY = "submit_sweep"

_MOST_REFERENCES = 1000


class CrmArguments(Model):
    null_has_meaning: ClassVar[frozenset[str]] = frozenset()

    ws_id: Id | None = None
    """The workspace. A message without it belongs to `default`."""

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if value is not None or name in cls.null_has_meaning}

    def require_workspace(self, workspace: str) -> None:
        if self.ws_id not in (None, workspace):
            raise PermanentError("wrong_workspace", f"wsId: an action in {workspace} cannot reach another workspace")


def _storable(value: Any, marks: str = "$\0", path: str = "") -> Any:
    if isinstance(value, dict):
        for name, item in value.items():
            for mark in marks:
                if mark in name:
                    raise InvalidInput(f"the field name {path + name[:60]!r} cannot hold {mark!r}")
            _storable(item, marks, f"{path}{name[:60]}.")
    elif isinstance(value, list):
        for item in value:
            _storable(item, marks, path)
    elif isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise InvalidInput(f"{path.rstrip('.') or 'it'} is a number over 64 bits: send it as text")
    return value


def _plain_names(value: Any) -> Any:
    """MongoDB reads `$` as an operator, and a dot as a step into a document."""
    return _storable(value, "$.\0")


class Link(Model):
    model: Id
    id: Id


class Geo(Model):
    lat: float = Field(ge=-90, le=90)
    lng: float = Field(ge=-180, le=180)
    address: str | None = None


class CreateObject(CrmArguments):
    model: Id
    """One of the models that the settings list."""
    fields: Annotated[JsonObject, AfterValidator(_plain_names)] = Field(default_factory=dict)
    markdown_fields: Annotated[list[str] | dict[str, str], AfterValidator(_plain_names)] = Field(default_factory=list)
    """The names of the `fields` that hold Markdown, or further fields with their Markdown."""
    attaches: list[Annotated[str, StringConstraints(min_length=1)]] = Field(default_factory=list, max_length=100)
    """Attachment ids, or URLs to download."""
    links: list[Link] = Field(default_factory=list, max_length=_MOST_REFERENCES)
    geo: Geo | None = None

    @property
    def markdown(self) -> dict[str, str]:
        if isinstance(self.markdown_fields, dict):
            return self.markdown_fields
        return {name: self.fields[name] for name in self.markdown_fields if self.fields.get(name) is not None}

    @model_validator(mode="after")
    def _markdown_is_text(self) -> Self:
        for name, text in self.markdown.items():
            if not isinstance(text, str):
                raise InvalidInput(f"fields.{name} is listed in markdownFields, but is not text")
        return self


class AddParticipant(CrmArguments):
    model: Id
    object_id: Id
    employee_ids: list[Id] = Field(max_length=_MOST_REFERENCES)


def _not_too_often(text: str) -> str:
    if parse_duration(text) < SECOND:
        raise InvalidInput("a sweep repeats at most once a second")
    return text


SweepInterval = Annotated[Duration, AfterValidator(_not_too_often)]
SweepDays = Annotated[float, Field(ge=0, le=36500)]


class CheckRequisitionsToArchive(CrmArguments):
    null_has_meaning: ClassVar[frozenset[str]] = frozenset({"every"})

    move_group_id: Id | None = None
    """Where important requisitions go. Default: the one in the workspace's settings."""
    days: SweepDays = 30
    """How long a requisition stays on its last stage. Default: as in the workspace's settings, else 30."""
    every: SweepInterval | None = "1h"
    """How often the sweep repeats; null for once. Default: as in the workspace's settings, else 1h."""


class DialogHook(CrmArguments):
    token: Annotated[str, StringConstraints(min_length=1, max_length=4096)] = Field(repr=False)
    """A WsObjectToken."""
    payload: Annotated[Any, AfterValidator(lambda value: _storable(value))] = Field(default_factory=dict)


CREATE_OBJECT = Contract(name="createObject", arguments=CreateObject)
ADD_PARTICIPANT = Contract(name="addParticipant", arguments=AddParticipant)
CHECK_REQUISITIONS_TO_ARCHIVE = Contract(
    name="checkRequisitionsToArchive", arguments=CheckRequisitionsToArchive, in_flows=False
)
DIALOG_HOOK = Contract(name="dialogHook", arguments=DialogHook, in_flows=False)
