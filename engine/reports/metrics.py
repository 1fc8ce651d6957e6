"""The deployment's state as Prometheus gauges. It is read from the stores, so any one process gives the whole."""

import asyncio
import time
from collections.abc import Iterable

from prometheus_client.core import GaugeMetricFamily, Metric
from temporalio.service import RPCError

from adapters.clock import now_ms
from adapters.lanes import LANES
from adapters.mongo.connection import Collection, Document, aggregate
from adapters.mongo.dead_letters import DeadLetters
from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances
from adapters.mongo.ledger import Ledger
from adapters.services import Service, Services
from adapters.temporal import Temporal
from engine.runtime.reconciler import OUR_WORKFLOWS
from genjin.errors import Unavailable

# The route needs no token, so scrapes must not be able to keep the stores busy.
_FRESH_FOR_S = 5
_TEMPORAL_PATIENCE_S = 2


class Metrics(Service):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._families: list[Metric] = []
        self._read_at = -float(_FRESH_FOR_S)
        self._reading = asyncio.Lock()

    def collect(self) -> Iterable[Metric]:
        return self._families

    async def refresh(self) -> None:
        async with self._reading:
            if time.monotonic() - self._read_at >= _FRESH_FOR_S:
                self._families = [*await self._backlogs(), *await self._outcomes(), *await self._stuck()]
                self._read_at = time.monotonic()

    async def _backlogs(self) -> list[Metric]:
        inbox, instances = self._services.get(Inbox).collection, self._services.get(Instances).collection
        return [
            *await _backlog(inbox, "inbox", "stored", "events that are stored and not routed"),
            *await _backlog(instances, "starts", "createdAt", "instances and jobs that have not begun to run"),
        ]

    async def _outcomes(self) -> list[Metric]:
        instances = GaugeMetricFamily("genjin_instances", "Instances and jobs by outcome", labels=["kind", "status"])
        pipeline: list[Document] = [
            # Sorting first lets MongoDB count from the index alone.
            {"$sort": {"workspace": 1, "kind": 1, "status": 1}},
            {"$group": {"_id": {"kind": "$kind", "status": "$status"}, "count": {"$sum": 1}}},
        ]
        async for group in aggregate(self._services.get(Instances).collection, pipeline):
            instances.add_metric([group["_id"]["kind"], group["_id"]["status"]], group["count"])
        letters = await self._services.get(DeadLetters).collection.count_documents({"status": "open"})
        ledger = self._services.get(Ledger).collection
        unknown = await ledger.count_documents({"state": "unknown", "workspace": {"$gte": ""}})
        return [
            instances,
            GaugeMetricFamily("genjin_dead_letters", "Dead letters that wait for a redrive", value=letters),
            GaugeMetricFamily("genjin_unknown_sends", "Messages that may or may not have gone out", value=unknown),
        ]

    async def _stuck(self) -> list[Metric]:
        """Left out while Temporal is away, since zero would be a lie."""
        query = f"{OUR_WORKFLOWS} AND ExecutionStatus = 'Running' AND TemporalReportedProblems IS NOT NULL"
        try:
            async with asyncio.timeout(_TEMPORAL_PATIENCE_S):
                stuck = await (await self._services.get(Temporal).client()).count_workflows(query)
        except (Unavailable, RPCError, TimeoutError):
            return []
        return [GaugeMetricFamily("genjin_stuck_workflows", "Workflows whose task keeps failing", value=stuck.count)]


async def _backlog(collection: Collection, name: str, since: str, what: str) -> list[Metric]:
    waiting = GaugeMetricFamily(f"genjin_{name}_waiting", f"The number of {what}", labels=["lane"])
    lag = GaugeMetricFamily(f"genjin_{name}_lag_seconds", f"The age of the oldest of the {what}", labels=["lane"])
    pipeline: list[Document] = [
        {"$match": {"queue": {"$in": LANES}}},
        {"$group": {"_id": "$queue", "count": {"$sum": 1}, "oldest": {"$min": f"${since}"}}},
    ]
    now, found = now_ms(), {group["_id"]: group async for group in aggregate(collection, pipeline)}
    for lane in LANES:
        group = found.get(lane, {"count": 0, "oldest": now})
        waiting.add_metric([lane], group["count"])
        lag.add_metric([lane], max(0, now - group["oldest"]) / 1000)
    return [waiting, lag]
