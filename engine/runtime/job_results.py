"""Publishes the result of a job whose workflow did not: it was cancelled or terminated, expired, or could not publish.

The result says what came of the job's action. If that was done it is a success, whatever ended the job afterwards.
The job's workflow would have published the same, so the two cannot disagree.
"""

import asyncio
from functools import partial

from opentelemetry.trace import SpanKind

from activities.actions.report_result import publish_result
from adapters import tracing
from adapters.background import for_each, report
from adapters.clock import now_ms, sleep
from adapters.mongo.instances import Instances
from adapters.mongo.job_endings import JobEndings
from adapters.mongo.ledger import Ledger
from adapters.mongo.record import Record
from adapters.services import Services
from genjin.crm.jobs import ERROR_STEP, REPORT, SUCCESS_STEP, job_of, step_key
from genjin.durations import MINUTE, SECOND
from genjin.jsondata import JsonObject

_PAGE = 200
_AT_ONCE = 10
_CHECK_EVERY = SECOND
_LONGEST_RETRY = 5 * MINUTE


async def report_endings(services: Services) -> None:
    """Deal with a page of the jobs that have ended early, or wait a moment if there is none."""
    refs = await services.get(JobEndings).due(_PAGE)
    await for_each(refs, partial(_check, services), at_once=_AT_ONCE)
    if not refs:
        await sleep(_CHECK_EVERY)


async def _check(services: Services, ref: str) -> None:
    endings = services.get(JobEndings)
    if (ended := await endings.take(ref)) is None:
        return
    try:
        if await _publish_what_is_owed(services, ended.record):
            await endings.mark_checked(ended.record)
        else:
            await endings.postpone(ref, now_ms() + _CHECK_EVERY, failures=ended.failures)
    except Exception as error:
        report("job.result_not_published", error, instance=ended.record.id)
        wait = min(SECOND << min(ended.failures, 10), _LONGEST_RETRY)
        await endings.postpone(ref, now_ms() + wait, failures=ended.failures + 1)


async def _publish_what_is_owed(services: Services, record: Record) -> bool:
    """False while one of its steps is still under way. The gate lets no further step begin."""
    # A record that `genjin recover` wrote again has no message, and a purged one no longer knows what it published.
    if not record.private or record.purged or "reports" not in record.trigger.data:
        return True
    keys = [step_key(record.ref, record.flow, step) for step in (record.flow, SUCCESS_STEP, ERROR_STEP)]
    entries = await asyncio.gather(*map(services.get(Ledger).get, keys))
    # A claim whose worker has died stays until the reconciler releases it.
    if any(entry and entry.state == "claimed" for entry in entries):
        return False
    was_done, told_success, told_error = (entry is not None and entry.state == "accepted" for entry in entries)
    if told_success or (told_error and not was_done):
        return True
    error = await services.get(JobEndings).decide(record.ref, None if was_done else _error_of(record))
    job = job_of(services.get(Instances).whole_trigger(record))
    with tracing.span(REPORT, SpanKind.PRODUCER, record.traceparent, instance=record.id):
        await publish_result(services, record.ref, job, error)
    return True


def _error_of(record: Record) -> JsonObject:
    return record.error or {"kind": "permanent", "code": record.status, "message": record.reason or record.status}
