"""A CRM job is a built-in flow: wait for `runAt`, act, report, pass the chain on."""

import functools
from datetime import UTC
from typing import Any, get_args
from urllib.parse import urlsplit

from genjin.actions.http import Method, RequestUrl
from genjin.crm.messages import JOB_TYPES, Job, parse_message
from genjin.events import Event
from genjin.jsondata import JsonObject, parse_json, to_text
from genjin.language.definition import Definition, Flow

JOB_EVENT = "genjin.job"
REPORT = "reportResult"
CHAIN = "publishChained"

# About two hours in all: a broker's outage should not turn finished work into dead letters.
_PUBLISHING = {"attempts": 22, "delay": "1s", "factor": 1.45}


def job_trigger(job: Job, message: bytes, now: int) -> Event:
    """The message itself is private, so history sees only the shape of the job."""
    shape: JsonObject = {"type": job.type, "retry": job.retry}
    optional = {"runAt": job.run_at, "reports": bool(job.result_handler), "chains": bool(job.chained)}
    shape |= {name: value for name, value in (optional | {"ignored": job.ignored, "call": _call(job)}).items() if value}
    private = {"message": to_text(parse_json(message, "the message"))}
    return Event(id=job.id, type=JOB_EVENT, time=now, data=shape, source="queue", private=private, stored=now)


def _call(job: Job) -> str | None:
    """An HTTP job's method and host, or connection. Anything else may be a secret, so a doubtful one is left out."""
    given = job.arguments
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
    """The message's own bytes are what is stored. Its `runAt`, the one part that needs a zone, is in the trigger."""
    message = trigger.private["message"].encode()
    job = parse_message(message, default_id=trigger.id, now=trigger.time, zone_of=lambda _: UTC)
    assert isinstance(job, Job)
    return job


def job_definition(trigger: Event) -> Definition:
    shape = trigger.data
    retry = tuple(shape["retry"].items())
    return _definition(shape["type"], retry, "runAt" in shape, "reports" in shape, "chains" in shape)


@functools.lru_cache(maxsize=256)
def _definition(kind: str, retry: tuple[tuple[str, Any], ...], waits: bool, reports: bool, chains: bool) -> Definition:
    steps: list[JsonObject] = [{"id": "runAt", "until": "trigger.runAt", "late": "3650d"}] if waits else []
    steps.append({"id": kind, "action": kind, "retry": dict(retry)} | ({"onError": "reportError"} if reports else {}))
    if reports:
        steps += [
            {"id": "report", "action": REPORT, "retry": _PUBLISHING, "next": "chain" if chains else "end"},
            {"id": "reportError", "action": REPORT, "retry": _PUBLISHING, "with": {"error": "${{ ctx.error }}"}},
        ]
    if chains:
        steps.append({"id": "chain", "action": CHAIN, "retry": _PUBLISHING})
    return Definition(flow=Flow.model_validate({"flow": kind, "version": 1, "steps": steps}), job=True)
