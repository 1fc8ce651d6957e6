"""The deployment's state as Prometheus gauges. It is read from the stores, so any one process gives the whole."""

import asyncio
from collections.abc import Iterable, Mapping

from prometheus_client.core import GaugeMetricFamily, Metric
from temporalio.service import RPCError

from adapters.clock import monotonic_ms, now_ms, skew_ms, timeout
from adapters.lanes import LANES
from adapters.mongo.dead_letters import DeadLetters
from adapters.mongo.inbox import Inbox
from adapters.mongo.instance_search import InstanceSearch
from adapters.mongo.instances import Instances
from adapters.mongo.job_endings import JobEndings
from adapters.mongo.leases import Backlog
from adapters.mongo.ledger import Ledger
from adapters.services import Service, Services
from adapters.temporal import OUR_WORKFLOWS, Temporal
from genjin.durations import SECOND
from genjin.errors import Unavailable

# The route needs no token, so scrapes must not be able to keep the stores busy.
_FRESH_FOR = 5 * SECOND
_TEMPORAL_PATIENCE = 2 * SECOND


class Metrics(Service):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._families: list[Metric] = []
        self._fresh_until = 0
        self._reading = asyncio.Lock()

    def collect(self) -> Iterable[Metric]:
        skew = "How far this host's clock is ahead of MongoDB's"
        return [*self._families, GaugeMetricFamily("genjin_clock_skew_seconds", skew, value=skew_ms() / SECOND)]

    async def refresh(self) -> None:
        async with self._reading:
            if monotonic_ms() >= self._fresh_until:
                self._families = [*await self._backlogs(), *await self._outcomes(), *await self._stuck()]
                self._fresh_until = monotonic_ms() + _FRESH_FOR

    async def _backlogs(self) -> list[Metric]:
        events, starts = (
            await self._services.get(Inbox).backlogs(),
            await self._services.get(Instances).start_backlogs(),
        )
        return [
            *_backlog(events, "inbox", "events that are stored and not routed"),
            *_backlog(starts, "starts", "instances and jobs that have not begun to run"),
        ]

    async def _outcomes(self) -> list[Metric]:
        instances = GaugeMetricFamily("genjin_instances", "Instances and jobs by outcome", labels=["kind", "status"])
        for labels, count in (await self._services.get(InstanceSearch).totals()).items():
            instances.add_metric(labels, count)
        letters, unknown = (
            await self._services.get(DeadLetters).count_all(),
            await self._services.get(Ledger).count_unknown(),
        )
        results = await self._services.get(JobEndings).count_unpublished()
        return [
            instances,
            GaugeMetricFamily("genjin_unpublished_results", "Ended jobs whose result cannot be sent", value=results),
            GaugeMetricFamily("genjin_dead_letters", "Dead letters that wait for a redrive", value=letters),
            GaugeMetricFamily("genjin_unknown_sends", "Messages that may or may not have gone out", value=unknown),
        ]

    async def _stuck(self) -> list[Metric]:
        problems = await self._services.get(InstanceSearch).problems()
        lost = problems.get("lost", 0) + problems.get("behind", 0)
        found: list[Metric] = [
            GaugeMetricFamily("genjin_lost_workflows", "Live instances with no workflow", value=lost)
        ]
        query = f"{OUR_WORKFLOWS} AND ExecutionStatus = 'Running' AND TemporalReportedProblems IS NOT NULL"
        try:
            async with timeout(_TEMPORAL_PATIENCE):
                failing_tasks = await (await self._services.get(Temporal).client()).count_workflows(query)
        except Unavailable, RPCError, TimeoutError:
            # The other gauge is left out while Temporal is away, since zero would be a lie.
            return found
        stuck = failing_tasks.count + problems.get("failing", 0)
        return [*found, GaugeMetricFamily("genjin_stuck_workflows", "Workflows whose work keeps failing", value=stuck)]


def _backlog(found: Mapping[str, Backlog], name: str, what: str) -> list[Metric]:
    waiting = GaugeMetricFamily(f"genjin_{name}_waiting", f"The number of {what}", labels=["lane"])
    lag = GaugeMetricFamily(f"genjin_{name}_lag_seconds", f"The age of the oldest of the {what}", labels=["lane"])
    now = now_ms()
    for lane in LANES:
        backlog = found.get(lane, Backlog(0, now))
        waiting.add_metric([lane], backlog.count)
        lag.add_metric([lane], max(0, now - backlog.oldest) / SECOND)
    return [waiting, lag]
