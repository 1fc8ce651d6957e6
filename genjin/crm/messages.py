"""The messages on the CRM's queue, and those that a job publishes when it ends."""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError

from genjin import limits
from genjin.actions import crm, http
from genjin.actions.contract import Contract
from genjin.durations import Duration
from genjin.errors import InvalidInput
from genjin.events import Event, read_event, read_id
from genjin.jsondata import JsonObject, digest, explain, parse_json, require_plain, to_bytes
from genjin.model import Model
from genjin.times import parse_time

DEFAULT_WORKSPACE = "default"

_CONTRACTS: tuple[Contract[Any], ...] = (
    http.REQUEST_URL,
    http.AUTHORIZED_REQUEST_URL,
    crm.CREATE_OBJECT,
    crm.ADD_PARTICIPANT,
    crm.CHECK_REQUISITIONS_TO_ARCHIVE,
    crm.DIALOG_HOOK,
)
JOB_TYPES = {contract.name: contract for contract in _CONTRACTS}

_JOB_KEYS = ("resultHandler", "retry")
_QUEUE_NAME_BYTES = 255
_NAME = re.compile(r"[A-Za-z][\w-]{0,63}")


def _queue_name(name: str) -> str:
    limits.require_within(len(name.encode()), _QUEUE_NAME_BYTES, "a queue's name")
    return name


QueueName = Annotated[str, Field(min_length=1), AfterValidator(_queue_name)]
Data = Annotated[JsonObject, BeforeValidator(lambda given: {} if given is None else given)]


class ResultHandler(Model):
    """Where the job's result, or its final failure, is published."""

    model_config = ConfigDict(extra="ignore")

    event: crm.Id
    queue: QueueName
    data: Data = Field(default_factory=dict)


class Chained(Model):
    """A message to publish after this one."""

    model_config = ConfigDict(extra="allow")

    queue: QueueName
    action: crm.Id
    data: Data = Field(default_factory=dict)


class JobRetry(Model):
    attempts: int = Field(default=5, ge=1, le=100)
    delay: Duration = "3s"
    factor: float = Field(default=1, ge=1, le=10)


@dataclass(frozen=True, kw_only=True)
class Job:
    """Every field is plain JSON. All but `id`, `type`, `workspace`, `run_at`, `retry` and `ignored` may be secret."""

    id: str
    type: str
    workspace: str
    arguments: JsonObject = field(repr=False)
    """Not checked against the action yet, so that a bad argument reaches the result handler."""
    run_at: int | None
    retry: JsonObject
    result_handler: JsonObject | None = field(repr=False)
    chained: list[JsonObject] = field(repr=False)
    ignored: list[str] = field(default_factory=list)
    """The keys of `data` that the action does not know."""


@dataclass(frozen=True, kw_only=True)
class Outgoing:
    queue: str
    id: str
    body: bytes = field(repr=False)


def parse_message(
    body: bytes, *, default_id: str, now: int, zone_of: Callable[[str], tzinfo]
) -> Job | tuple[str, Event]:
    """Read a message as a job, or as a flow event and its workspace."""
    limits.require_within(len(body), limits.REQUEST_BYTES, "the message")
    envelope = parse_json(body, "the message")
    if not isinstance(envelope, dict) or not isinstance(envelope.get("type"), str):
        raise InvalidInput('a message is a JSON object with a type, such as {"type": "requestUrl", "data": {}}')
    kind, data = envelope["type"], {} if envelope.get("data") is None else envelope["data"]
    if not isinstance(data, dict):
        raise InvalidInput("a message's data is a JSON object")
    workspace = read_id(data.get("wsId"), "data.wsId") or DEFAULT_WORKSPACE
    if "." in kind:
        if envelope.get("runAt") or envelope.get("chained"):
            raise InvalidInput("runAt and chained are for the CRM events: a flow event is stored at once, and alone")
        return workspace, read_event(envelope, source="queue", now=now, zone=zone_of(workspace), default_id=default_id)
    if kind not in JOB_TYPES:
        named = f"{kind} is not a known type" if _NAME.fullmatch(kind) else "the message's type is not known"
        raise InvalidInput(f"{named}: use one of {', '.join(JOB_TYPES)}, or a flow event such as deal.won")
    require_plain(envelope, "the message")
    _refuse_misplaced(envelope)
    handler, chained = data.get("resultHandler"), envelope.get("chained") or []
    if not isinstance(chained, list):
        raise InvalidInput("chained is a list of {queue, action, data}")
    ignored = {name for name in data if _loosely(name) not in _known_keys(kind)}
    return Job(
        id=read_id(envelope.get("id"), "a message's id") or default_id,
        type=kind,
        workspace=workspace,
        arguments={name: value for name, value in data.items() if name not in ignored and name not in _JOB_KEYS},
        run_at=_read_run_at(envelope.get("runAt"), zone_of(workspace)),
        retry=_read(JobRetry, {} if data.get("retry") is None else data["retry"], "data.retry"),
        result_handler=_read(ResultHandler, handler, "data.resultHandler") if handler else None,
        chained=[_read(Chained, entry, f"chained.{index}") for index, entry in enumerate(chained)],
        ignored=sorted(name[:64] for name in ignored)[:20],
    )


def result_message(job: Job, *, result: Any = None, error: Mapping[str, Any] | None = None) -> Outgoing:
    """`error` is `{kind, code, message}`."""
    assert job.result_handler, "only a job with a result handler reports"
    outcome: JsonObject = {"isError": False, "result": result}
    if error is not None:
        outcome = {"isError": True, "error": {name: error[name] for name in ("kind", "code", "message")}}
    # A consumer that drops repeats must still see the success that follows a redriven failure.
    message_id = digest(job.workspace, job.type, job.id, "result" if error is None else "error")
    body = {"type": job.result_handler["event"], "id": message_id, "data": job.result_handler["data"] | outcome}
    return Outgoing(queue=job.result_handler["queue"], id=message_id, body=to_bytes(body))


def chained_message(job: Job) -> Outgoing:
    first, *rest = job.chained
    data = first["data"]
    if data.get("wsId") in (None, "") and job.arguments.get("wsId") is not None:
        data = data | {"wsId": job.arguments["wsId"]}
    message_id = digest(job.workspace, job.type, job.id, "chained")
    body = {"type": first["action"], "id": message_id, "data": data, "chained": rest}
    return Outgoing(queue=first["queue"], id=message_id, body=to_bytes(body))


def _loosely(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "").removesuffix("s")


@functools.cache
def _known_keys(kind: str) -> frozenset[str]:
    """Producers send keys for their own use, and those are ignored.

    A near miss (`header`, `ws_id`) or a `body` is kept, for the action to refuse by name: the request would go out
    without something that it was meant to carry.
    """
    arguments = JOB_TYPES[kind].arguments
    surely_meant = ("body",) if issubclass(arguments, http.RequestUrl) else ()
    return frozenset(_loosely(name) for name in (*arguments.model_fields, *_JOB_KEYS, *surely_meant))


def _refuse_misplaced(envelope: JsonObject) -> None:
    """Ignoring these would run a job too early, in the wrong workspace, or with nobody told."""
    data = envelope.get("data") or {}
    for name in ("wsId", "resultHandler"):
        if envelope.get(name) and not data.get(name):
            raise InvalidInput(f"{name} goes inside data")
    for name in ("runAt", "chained"):
        if data.get(name) and not envelope.get(name):
            raise InvalidInput(f"{name} goes beside data, not inside it")


def _read_run_at(given: object, zone: tzinfo) -> int | None:
    if given in (None, "", 0):
        return None
    try:
        return parse_time(given, zone)
    except InvalidInput:
        raise InvalidInput("runAt is an RFC 3339 time, such as 2027-03-01T10:00:00+08:00, or epoch ms") from None


def _read(model: type[Model], given: object, what: str) -> JsonObject:
    if not isinstance(given, dict):
        raise InvalidInput(f"{what} is a JSON object with {', '.join(model.model_fields)}")
    try:
        return model.model_validate(given).model_dump()
    except ValidationError as error:
        raise InvalidInput(f"{what}: {explain(error)}") from None
