"""The messages on the CRM's queue, and those that a job publishes when it ends."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any

from pydantic import ValidationError

from genjin import limits
from genjin.crm.keys import ASSUMED_KEYS, Chained, JobRetry, MessageKeys, ResultHandler, UnknownKey
from genjin.crm.keys import JOB_TYPES as JOB_TYPES
from genjin.errors import InvalidInput, PermanentError
from genjin.events import Event, read_event, read_id
from genjin.jsondata import JsonObject, digest, explain, parse_json, require_plain, to_bytes
from genjin.model import Model
from genjin.times import parse_time

DEFAULT_WORKSPACE = "default"

_NAME = re.compile(r"[A-Za-z][\w-]{0,63}")
_MOST_KEYS_NAMED = 20


@dataclass(frozen=True, kw_only=True)
class Job:
    """A message, under genjin's names. The fields that are left out of its `repr` may hold secrets."""

    id: str
    type: str
    workspace: str
    known_arguments: JsonObject = field(repr=False)
    run_at: int | None
    retry: JsonObject
    result_handler: JsonObject | None = field(repr=False)
    chained: list[JsonObject] = field(repr=False)
    """Under the CRM's names, because the entries are passed on."""
    keys: MessageKeys = field(repr=False, compare=False)
    unknown_keys: list[UnknownKey]
    ignored: list[str]
    """The keys that genjin does not know and that `crm.ignored_keys` lists."""

    @property
    def arguments(self) -> JsonObject:
        """The job's own action checks them, so that a mistake reaches the result handler."""
        if self.unknown_keys:
            named = ", ".join(self.keys.describe(key) for key in self.unknown_keys[:_MOST_KEYS_NAMED])
            advice = "correct the message, give the key a meaning in crm.keys, or list it in crm.ignored_keys"
            raise PermanentError("unknown_key", f"genjin does not know {named}: {advice}")
        return self.known_arguments


@dataclass(frozen=True, kw_only=True)
class Outgoing:
    queue: str
    id: str
    body: bytes = field(repr=False)


def parse_message(
    body: bytes | str, *, default_id: str, now: int, zone_of: Callable[[str], tzinfo], keys: MessageKeys = ASSUMED_KEYS
) -> Job | tuple[str, Event]:
    """Read a message as a job, or as a flow event and its workspace."""
    message, names = _read_json(body), keys.names["envelope"]
    if not isinstance(message, dict) or not isinstance(kind := message.get(names["type"]), str):
        example = f'{{"{names["type"]}": "requestUrl", "{names["data"]}": {{}}}}'
        raise InvalidInput(f"a message is a JSON object with a type, such as {example}")
    data = {} if message.get(names["data"]) is None else message[names["data"]]
    if not isinstance(data, dict):
        raise InvalidInput(f"a message's {names['data']} is a JSON object")
    workspace_key = keys.workspace_key(kind)
    workspace = read_id(data.get(workspace_key), f"{names['data']}.{workspace_key}") or DEFAULT_WORKSPACE
    if "." in kind:
        given = _flow_event(message, data, workspace, keys)
        return workspace, read_event(given, source="queue", now=now, zone=zone_of(workspace), default_id=default_id)
    if kind not in JOB_TYPES:
        named = f"{kind} is not a known type" if _NAME.fullmatch(kind) else "the message's type is not known"
        raise InvalidInput(f"{named}: use one of {', '.join(JOB_TYPES)}, or a flow event such as deal.won")
    require_plain(message, "the message")
    _refuse_misplaced(message, data, kind, keys)
    return _JobReader(keys).read(message, workspace, default_id, zone_of(workspace))


def workspace_named(body: bytes, keys: MessageKeys) -> str:
    """The workspace of a message that may be malformed, if it gets as far as naming one."""
    try:
        message, names = _read_json(body), keys.names["envelope"]
        workspace_key = keys.workspace_key(str(message.get(names["type"])))
        return read_id(message[names["data"]][workspace_key], workspace_key) or DEFAULT_WORKSPACE
    except InvalidInput, KeyError, TypeError, AttributeError:
        return DEFAULT_WORKSPACE


def _read_json(body: bytes | str) -> Any:
    limits.require_within(len(body), limits.REQUEST_BYTES, "the message")
    return parse_json(body, "the message")


def _flow_event(message: JsonObject, data: JsonObject, workspace: str, keys: MessageKeys) -> JsonObject:
    """A flow event may have keys of its own anywhere, so none is unknown."""
    names, event_names = keys.names["envelope"], keys.names["flowEvent"]
    if message.get(names["runAt"]) or message.get(names["chained"]):
        raise InvalidInput(
            f"{names['runAt']} and {names['chained']} are for the CRM events: a flow event is stored at once, and alone"
        )
    if data.get("wsId") not in (None, "") and str(data["wsId"]) != workspace:
        raise InvalidInput(f"crm.keys renames wsId, so an event names its workspace in {event_names['wsId']}")
    if message.get("data") and not data:
        raise InvalidInput(f"crm.keys renames data, so an event's fields go in {names['data']}")
    renamed = {name: message.get(names[name]) for name in ("type", "id", "data")}
    return message | renamed | {"time": message.get(event_names["time"])}


def _refuse_misplaced(message: JsonObject, data: JsonObject, kind: str, keys: MessageKeys) -> None:
    """A job with one of these in the wrong place would run too early, in the wrong workspace, or with nobody told."""
    outer, inner = keys.names["envelope"], keys.names[kind]
    for name in (inner["wsId"], inner["resultHandler"]):
        if message.get(name) and not data.get(name) and name not in outer.values():
            raise InvalidInput(f"{name} goes inside {outer['data']}")
    for name in (outer["runAt"], outer["chained"]):
        if data.get(name) and not message.get(name) and name not in inner.values():
            raise InvalidInput(f"{name} goes beside {outer['data']}, not inside it")


class _JobReader:
    """Puts each part of a message under genjin's names, and collects the keys that it does not know."""

    def __init__(self, keys: MessageKeys) -> None:
        self._keys = keys
        self._unknown: list[UnknownKey] = []

    def read(self, message: JsonObject, workspace: str, default_id: str, zone: tzinfo) -> Job:
        outer = self._keys.names["envelope"]
        envelope = self._renamed("envelope", message, "")
        kind = envelope["type"]
        arguments = self._renamed(kind, envelope.get("data") or {}, f"{outer['data']}.")
        place = {ours: f"{outer['data']}.{theirs}" for ours, theirs in self._keys.names[kind].items()}
        if isinstance(links := arguments.get("links"), list):
            arguments["links"] = [
                self._renamed("links", link, f"{place['links']}.{n}.") for n, link in enumerate(links)
            ]
        if "geo" in arguments:
            arguments["geo"] = self._renamed("geo", arguments["geo"], f"{place['geo']}.")
        retry, handler = arguments.pop("retry", None), arguments.pop("resultHandler", None)
        retry = self._checked(JobRetry, "retry", {} if retry is None else retry, place["retry"])
        handler = self._checked(ResultHandler, "resultHandler", handler, place["resultHandler"]) if handler else None
        chained = self._chain(envelope.get("chained") or [], outer["chained"])
        ignored = {key.name[:64] for key in self._unknown if key.name in self._keys.ignored}
        return Job(
            id=read_id(envelope.get("id"), "a message's id") or default_id,
            type=kind,
            workspace=workspace,
            known_arguments=arguments,
            run_at=_read_run_at(envelope.get("runAt"), outer["runAt"], zone),
            retry=retry,
            result_handler=handler,
            chained=chained,
            keys=self._keys,
            unknown_keys=[key for key in self._unknown if key.name not in self._keys.ignored],
            ignored=sorted(ignored)[:_MOST_KEYS_NAMED],
        )

    def _chain(self, given: object, place: str) -> list[JsonObject]:
        if not isinstance(given, list):
            raise InvalidInput(f"{place} is a list of {{{', '.join(self._keys.names['chained'].values())}}}")
        checked = [self._checked(Chained, "chained", entry, f"{place}.{n}") for n, entry in enumerate(given)]
        return [entry | self._keys.write("chained", fields) for entry, fields in zip(given, checked, strict=True)]

    def _renamed(self, table: str, given: Any, place: str) -> Any:
        """A value that is not an object stays as it is, for the action to refuse."""
        return self._keys.read(table, given, place, self._unknown) if isinstance(given, dict) else given

    def _checked(self, model: type[Model], table: str, given: object, place: str) -> JsonObject:
        expected = ", ".join(self._keys.names[table].values())
        if not isinstance(given, dict):
            raise InvalidInput(f"{place} is a JSON object with {expected}")
        try:
            return model.model_validate(self._renamed(table, given, f"{place}.")).model_dump()
        except ValidationError as error:
            raise InvalidInput(f"{place}: {explain(error)} (its keys are {expected})") from None


def _read_run_at(given: object, name: str, zone: tzinfo) -> int | None:
    if given in (None, "", 0):
        return None
    try:
        return parse_time(given, zone)
    except InvalidInput:
        raise InvalidInput(f"{name} is an RFC 3339 time, such as 2027-03-01T10:00:00+08:00, or epoch ms") from None


def result_message(job: Job, *, result: Any = None, error: Mapping[str, Any] | None = None) -> Outgoing:
    """`error` is `{kind, code, message}`, with `{status, body, truncated}` if a host answered."""
    assert job.result_handler, "only a job with a result handler reports"
    keys, handler = job.keys, job.result_handler
    if error is None:
        outcome = {"isError": False, "result": keys.write("result", result) if isinstance(result, dict) else result}
    else:
        outcome = {"isError": True, "error": keys.write("error", error)}
    # A consumer that drops repeats must still see the success that follows a redriven failure.
    message_id = digest(job.workspace, job.type, job.id, "result" if error is None else "error")
    envelope = {"type": handler["event"], "id": message_id, "data": handler["data"] | keys.write("outcome", outcome)}
    return Outgoing(queue=handler["queue"], id=message_id, body=to_bytes(keys.write("envelope", envelope)))


def chained_message(job: Job) -> Outgoing:
    keys, rest = job.keys, job.chained[1:]
    first = keys.read("chained", job.chained[0], "", [])
    data, workspace_key = first["data"], keys.workspace_key(first["action"])
    if data.get(workspace_key) in (None, "") and job.known_arguments.get("wsId") is not None:
        data = data | {workspace_key: job.known_arguments["wsId"]}
    message_id = digest(job.workspace, job.type, job.id, "chained")
    envelope = {"type": first["action"], "id": message_id, "data": data, "chained": rest}
    return Outgoing(queue=first["queue"], id=message_id, body=to_bytes(keys.write("envelope", envelope)))


def message_from_flow(kind: str, data: JsonObject, *, message_id: str, workspace: str, keys: MessageKeys) -> bytes:
    """A message that a flow emits to genjin's own queue. There the message picks its workspace, and a flow may not."""
    workspace_key = keys.workspace_key(kind)
    if str(data.get(workspace_key, workspace)) != workspace:
        raise PermanentError("bad_argument", f"emit: data.{workspace_key} names another workspace")
    data = data if workspace == DEFAULT_WORKSPACE else data | {workspace_key: workspace}
    return to_bytes(keys.write("envelope", {"type": kind, "id": message_id, "data": data}))
