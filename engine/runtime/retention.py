"""Deletes what is past its retention. Nothing that a live instance or an open dead letter needs is touched."""

from collections.abc import AsyncIterator
from typing import Literal

from adapters.clock import now_ms
from adapters.mongo import transitions
from adapters.mongo.chores import Chores
from adapters.mongo.dead_letters import DeadLetters
from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Ledger
from adapters.mongo.locks import Locks
from adapters.mongo.messages import Messages
from adapters.mongo.verdicts import Verdicts
from adapters.services import Services
from genjin.durations import MINUTE, parse_duration

_EVERY = 10 * MINUTE


async def purge_when_due(services: Services) -> None:
    if await services.get(Chores).take("retention", _EVERY) is not None:
        await purge(services, now_ms())


async def purge(services: Services, now: int) -> None:
    retention = services.settings.retention
    inbox_before, traces_before = now - parse_duration(retention.inbox), now - parse_duration(retention.traces)
    ledger_before = max(now - parse_duration(retention.ledger), traces_before)
    instances, letters, locks = services.get(Instances), services.get(DeadLetters), services.get(Locks)

    await services.get(Inbox).purge(inbox_before, keep=await letters.open_events())
    await services.get(Verdicts).purge(inbox_before)
    await letters.purge(traces_before)

    async for page in locks.taken_before(inbox_before):
        holders = await instances.with_refs([lock.holder for lock in page])
        await locks.delete([lock for lock in page if lock.holder not in holders or not holders[lock.holder].open])

    async for refs in _due(services, "ledger", ledger_before):
        await instances.apply_to_each(refs, transitions.purge_ledger(ledger_before))
        await services.get(Ledger).purge(
            [ref for ref, record in (await instances.with_refs(refs)).items() if record.purged]
        )
        await instances.apply_to_each(refs, transitions.await_trace_purge())

    async for refs in _due(services, "trace", traces_before):
        await services.get(Messages).purge(refs)
        await instances.purge_traces(refs)


async def _due(services: Services, part: Literal["ledger", "trace"], before: int) -> AsyncIterator[list[str]]:
    async for refs in services.get(Instances).due_for_purge(part, before):
        # A redrive resumes a failed job from its record and its ledger.
        waiting = await services.get(DeadLetters).open_among(refs)
        if due := [ref for ref in refs if ref not in waiting]:
            yield due
