"""The keys of the queue's messages, and what the CRM calls them."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from genjin import limits
from genjin.actions import crm, http
from genjin.actions.contract import Contract
from genjin.crm.names import Renames, closest, resolve_names
from genjin.durations import Duration
from genjin.jsondata import JsonObject, from_text, to_text
from genjin.model import Model

_CONTRACTS: tuple[Contract[Any], ...] = (
    http.REQUEST_URL,
    http.AUTHORIZED_REQUEST_URL,
    crm.CREATE_OBJECT,
    crm.ADD_PARTICIPANT,
    crm.CHECK_REQUISITIONS_TO_ARCHIVE,
    crm.DIALOG_HOOK,
)
JOB_TYPES = {contract.name: contract for contract in _CONTRACTS}

_QUEUE_NAME_BYTES = 255
_STORED_VERSION = 1


def _queue_name(name: str) -> str:
    limits.require_within(len(name.encode()), _QUEUE_NAME_BYTES, "a queue's name")
    return name


QueueName = Annotated[str, Field(min_length=1), AfterValidator(_queue_name)]
Data = Annotated[JsonObject, BeforeValidator(lambda given: {} if given is None else given)]


class ResultHandler(Model):
    """Where the job's result, or its final failure, is published."""

    event: crm.Id
    queue: QueueName
    data: Data = Field(default_factory=dict)


class Chained(Model):
    """A message to publish after this one."""

    queue: QueueName
    action: crm.Id
    data: Data = Field(default_factory=dict)


class JobRetry(Model):
    attempts: int = Field(default=5, ge=1, le=100)
    delay: Duration = "3s"
    factor: float = Field(default=1, ge=1, le=10)


def _keys_of(model: type[Model]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


KEYS: dict[str, list[str]] = {
    "envelope": ["type", "id", "data", "runAt", "chained"],
    **{name: [*_keys_of(contract.arguments), "resultHandler", "retry"] for name, contract in JOB_TYPES.items()},
    "flowEvent": ["wsId", "time"],
    "chained": _keys_of(Chained),
    "resultHandler": _keys_of(ResultHandler),
    "retry": _keys_of(JobRetry),
    "links": _keys_of(crm.Link),
    "geo": _keys_of(crm.Geo),
    "outcome": ["isError", "result", "error"],
    "result": [
        *("status", "headers", "body", "bodyError", "attachId"),
        *("id", "added", "archived", "moved", "model", "objectId"),
    ],
    "error": ["kind", "code", "message", "status", "body", "truncated"],
}
"""The tables of `crm.keys`, each with the keys that it can rename."""


@dataclass(frozen=True, slots=True)
class UnknownKey:
    table: str
    place: str
    """The path of the object that holds it, such as `data.links.0.`."""
    name: str


class MessageKeys:
    """How one deployment's messages are spelt. A job stores it, so that a later change cannot alter its meaning."""

    def __init__(self, renames: Renames | None = None, ignored: Iterable[str] = ()) -> None:
        self.names = resolve_names(KEYS, renames or {})
        self.ignored = frozenset(ignored)
        self.stored = to_text({"version": _STORED_VERSION, "renames": renames or {}, "ignored": sorted(self.ignored)})
        self._ours = {table: {theirs: ours for ours, theirs in names.items()} for table, names in self.names.items()}

    def read(self, table: str, given: JsonObject, place: str, unknown: list[UnknownKey]) -> JsonObject:
        """The object under genjin's names. Other keys are left out, and added to `unknown` unless they are null."""
        ours = self._ours[table]
        unknown += [UnknownKey(table, place, name) for name in given if name not in ours and given[name] is not None]
        return {ours[name]: value for name, value in given.items() if name in ours}

    def write(self, table: str, fields: Mapping[str, Any]) -> JsonObject:
        """The object under the CRM's names."""
        return {self.names[table].get(name, name): value for name, value in fields.items()}

    def workspace_key(self, kind: str) -> str:
        """The key in `data` that names the workspace, for a message of this type."""
        return self.names[kind if kind in JOB_TYPES else "flowEvent"]["wsId"]

    def describe(self, key: UnknownKey) -> str:
        names = self.names[key.table]
        meant = names.get(key.name) or closest(key.name[:64], names.values())
        return f"{key.place}{key.name[:64]}" + (f" (did you mean {meant}?)" if meant not in (None, key.name) else "")


ASSUMED_KEYS = MessageKeys()


@functools.lru_cache(maxsize=16)
def stored_keys(text: str) -> MessageKeys:
    stored = from_text(text)
    assert stored["version"] == _STORED_VERSION, "a later release of genjin stored this job"
    return MessageKeys(stored["renames"], stored["ignored"])
