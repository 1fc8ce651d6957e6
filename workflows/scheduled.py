"""What genjin's own Temporal Schedules start: the run of a scheduled flow, and the daily import of customers."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy, SearchAttributeKey

with workflow.unsafe.imports_passed_through():
    from genjin.jsondata import JsonObject
    from genjin.times import to_ms

RUN_WORKFLOW, RUN_ACTIVITY = "GenjinScheduledRun", "storeScheduledRun"
SYNC_WORKFLOW, SYNC_ACTIVITY = "GenjinSync", "syncCustomers"

SYNC_HEARTBEAT = timedelta(seconds=5)

_SCHEDULED_FOR = SearchAttributeKey.for_datetime("TemporalScheduledStartTime")
_KEEP_TRYING = RetryPolicy(maximum_interval=timedelta(seconds=10))


@workflow.defn(name=RUN_WORKFLOW)
class ScheduledRun:
    @workflow.run
    async def run(self, workspace: str, flow: str, schedule: str) -> bool:
        """It only stores that the run is due. False if the flow's schedule does not ask for this run."""
        info = workflow.info()
        run_at = to_ms(info.typed_search_attributes.get(_SCHEDULED_FOR) or info.workflow_start_time)
        is_due: bool = await workflow.execute_activity(
            RUN_ACTIVITY,
            args=[workspace, flow, schedule, run_at],
            start_to_close_timeout=timedelta(seconds=10),
            retry_policy=_KEEP_TRYING,
        )
        return is_due


@workflow.defn(name=SYNC_WORKFLOW)
class DailySync:
    @workflow.run
    async def run(self, workspace: str) -> JsonObject:
        """Another attempt goes on where the last one stopped. It gives up in time for the next day's."""
        counts: JsonObject = await workflow.execute_activity(
            SYNC_ACTIVITY,
            workspace,
            schedule_to_close_timeout=timedelta(hours=20),
            heartbeat_timeout=4 * SYNC_HEARTBEAT,
            retry_policy=RetryPolicy(maximum_interval=timedelta(minutes=30)),
        )
        return counts
