"""What needs someone's attention in one workspace."""

import asyncio

from adapters.clock import now_ms
from adapters.mongo import leases
from adapters.mongo.catalog import Catalog
from adapters.mongo.dead_letters import DeadLetters
from adapters.mongo.filters import InstanceFilter, LetterFilter
from adapters.mongo.inbox import Inbox
from adapters.mongo.instance_search import InstanceSearch
from adapters.mongo.instances import Instances
from adapters.mongo.message_search import MessageSearch
from adapters.services import Services
from engine.reports.funnel import FailureCount
from engine.results import Result
from genjin.durations import HOUR, MINUTE, parse_duration

# Lists and scheduled runs wait in the bulk lane by design, for as long as they take.
_LATE_AFTER = {"bulk": HOUR}
_OTHERWISE_LATE_AFTER = MINUTE
_BEHIND_AFTER = "2h"


class FlowFailure(FailureCount):
    flow: str
    version: int


class Lag(Result):
    waiting: int
    """Events that are not routed yet, and instances that have not begun to run."""
    longest_ms: int
    is_late: bool


class WaitingTasks(Result):
    """The messages in the tasks that one employee has yet to send."""

    messages: int
    longest_ms: int
    is_behind: bool
    """True once the oldest has waited so long that the employee is due a reminder."""


class Attention(Result):
    failures: list[FlowFailure]
    """The most common first."""
    stuck: int
    dead_letters: int
    waiting: dict[str, WaitingTasks]
    lag: Lag


async def needing_attention(services: Services, workspace: str, *, since: int) -> Attention:
    """`since` chooses the failures, by when their instances started. The rest is as it is now."""
    search, live = services.get(InstanceSearch), await services.get(Catalog).of(workspace)
    failures = [
        FlowFailure(flow=flow, **dict(group))
        for flow in live.flows
        for group in await search.failures(workspace, InstanceFilter(flow=flow, since=since))
    ]
    return Attention(
        failures=sorted(failures, key=lambda failure: -failure.count),
        stuck=await search.count(workspace, InstanceFilter(stuck=True)),
        dead_letters=await services.get(DeadLetters).count(workspace, LetterFilter()),
        waiting=await waiting_tasks(services, workspace),
        lag=await _lag(services, workspace),
    )


async def waiting_tasks(services: Services, workspace: str, employee: str | None = None) -> dict[str, WaitingTasks]:
    """By employee, in lower case."""
    app, now = services.settings.workspace(workspace).wecom, now_ms()
    patience = parse_duration((app and app.remind_after) or _BEHIND_AFTER)
    return {
        each.employee: WaitingTasks(
            messages=each.count, longest_ms=now - each.since, is_behind=now - each.since > patience
        )
        for each in await services.get(MessageSearch).waiting_for_employees(workspace, employee)
        if each.employee
    }


async def _lag(services: Services, workspace: str) -> Lag:
    found = await asyncio.gather(
        leases.backlogs(services.get(Inbox).collection, "stored", {"workspace": workspace}),
        # An instance that is being retried was created long ago, and has not waited since then.
        leases.backlogs(services.get(Instances).collection, "createdAt", {"workspace": workspace, "launch": 1}),
    )
    waits = [(lane, now_ms() - backlog.oldest) for queues in found for lane, backlog in queues.items()]
    return Lag(
        waiting=sum(backlog.count for queues in found for backlog in queues.values()),
        longest_ms=max((wait for _, wait in waits), default=0),
        is_late=any(wait > _LATE_AFTER.get(lane, _OTHERWISE_LATE_AFTER) for lane, wait in waits),
    )
