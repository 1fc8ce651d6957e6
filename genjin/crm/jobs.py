"""A CRM job is a built-in flow: wait for `runAt`, act, report, pass the chain on."""

import functools
from dataclasses import replace
from datetime import UTC
from typing import Any, get_args
from urllib.parse import urlsplit

from genjin.actions.http import Method, RequestUrl
from genjin.crm.first_release import as_first_release_read_it
from genjin.crm.keys import ASSUMED_KEYS, JOB_TYPES, MessageKeys, stored_keys
from genjin.crm.messages import Job, parse_message
from genjin.errors import InvalidInput, PermanentError
from genjin.events import Event
from genjin.identity import effect_key
from genjin.jsondata import JsonObject, decode_text
from genjin.language.definition import Definition, Flow

JOB_EVENT = "genjin.job"
REPORT = "reportResult"
CHAIN = "publishChained"
SUCCESS_STEP = "report"
ERROR_STEP = "reportError"

# About two hours in all: a broker's outage should not turn finished work into dead letters.
_PUBLISHING = {"attempts": 22, "delay": "1s", "factor": 1.45}


def job_trigger(job: Job, message: bytes, now: int) -> Event:
    """The message may hold secrets, so it is private. Temporal's history sees only the shape of the job."""
    shape: JsonObject = {"type": job.type, "retry": job.retry}
    optional = {
        "runAt": job.run_at,
        "reports": bool(job.result_handler),
        "chains": bool(job.chained),
        "unknownKeys": bool(job.unknown_keys),
        "ignored": job.ignored,
        "call": _call(job),
    }
    shape |= {name: value for name, value in optional.items() if value}
    private = {"message": decode_text(message), "keys": job.keys.stored}
    return Event(id=job.id, type=JOB_EVENT, time=now, data=shape, source="queue", private=private, stored=now)


def _call(job: Job) -> str | None:
    """An HTTP job's method, with its host or connection. The rest of a URL may be secret, and so may a bad URL."""
    given = job.known_arguments
    method = str(given.get("method") or "GET").strip().upper()
    if not issubclass(JOB_TYPES[job.type].arguments, RequestUrl) or method not in get_args(Method):
        return None
    try:
        url = urlsplit(str(given.get("url") or "").strip())
        host = url.hostname if url.scheme in ("http", "https") and url.port != 0 else given.get("connection")
    except ValueError:
        return None
    return f"{method} {host[:253]}" if host and isinstance(host, str) else None


def job_of(trigger: Event) -> Job:
    """Reads the stored message again, with the keys that were in force when it arrived."""
    if "keys" not in trigger.private:
        return as_first_release_read_it(_parse_again(trigger, ASSUMED_KEYS))
    return _parse_again(trigger, stored_keys(trigger.private["keys"]))


def job_arguments(trigger: Event, present_keys: MessageKeys) -> JsonObject:
    """The arguments of a job's own action. If it has unknown keys, it can be redriven once the settings know them."""
    job = job_of(trigger)
    if not job.unknown_keys or "keys" not in trigger.private:
        return job.arguments
    try:
        again = _parse_again(trigger, present_keys)
    except InvalidInput:
        return job.arguments
    # The job's record and steps were made from the first reading, so only its arguments may change.
    first = replace(job, known_arguments=again.known_arguments, unknown_keys=again.unknown_keys, ignored=again.ignored)
    if again != first:
        message = "crm.keys has changed more than this job's arguments: publish it again, with a new id"
        raise PermanentError("unknown_key", message)
    return again.arguments


def _parse_again(trigger: Event, keys: MessageKeys) -> Job:
    # Only `runAt` needs the workspace's zone, and the trigger already has it as a number.
    message = trigger.private["message"]
    job = parse_message(message, default_id=trigger.id, now=trigger.time, zone_of=lambda _: UTC, keys=keys)
    if not isinstance(job, Job):
        raise InvalidInput("the message is not a job")
    return job


def step_key(ref: str, kind: str, step: str) -> str:
    """The ledger's key for one step of a job. A redrive keeps it, so a job visits each step only once."""
    return effect_key(ref, kind, step, 1)


def job_definition(trigger: Event) -> Definition:
    shape = trigger.data
    retry = tuple(shape["retry"].items())
    return _definition(
        shape["type"], retry, "runAt" in shape, "reports" in shape, "chains" in shape, "unknownKeys" in shape
    )


@functools.lru_cache(maxsize=256)
def _definition(
    kind: str, retry: tuple[tuple[str, Any], ...], waits: bool, reports: bool, chains: bool, has_unknown_keys: bool
) -> Definition:
    steps: list[JsonObject] = [{"id": "runAt", "until": "trigger.runAt", "late": "3650d"}] if waits else []
    steps.append({"id": kind, "action": kind, "retry": dict(retry)} | ({"onError": ERROR_STEP} if reports else {}))
    if reports:
        steps += [
            {"id": SUCCESS_STEP, "action": REPORT, "retry": _PUBLISHING, "next": "chain" if chains else "end"},
            {"id": ERROR_STEP, "action": REPORT, "retry": _PUBLISHING, "with": {"error": "${{ ctx.error }}"}},
        ]
        if has_unknown_keys:
            # The unknown key may be the one that names the workspace, which the chain would inherit.
            steps[-1]["next"] = "end"
    if chains:
        steps.append({"id": "chain", "action": CHAIN, "retry": _PUBLISHING})
    return Definition(flow=Flow.model_validate({"flow": kind, "version": 1, "steps": steps}), job=True)
