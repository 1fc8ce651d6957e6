"""One tick of a workspace's sweep schedule. It submits a job, which has the trace, retries and dead letter of any."""

from datetime import timedelta

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from genjin.actions.crm import SWEEP_ACTIVITY, SWEEP_WORKFLOW
    from genjin.jsondata import JsonObject


@workflow.defn(name=SWEEP_WORKFLOW)
class ScheduledSweep:
    @workflow.run
    async def run(self, data: JsonObject) -> None:
        # The schedule ends each workflow's id with the time of its tick.
        await workflow.execute_activity(
            SWEEP_ACTIVITY, args=[data, workflow.info().workflow_id], start_to_close_timeout=timedelta(seconds=30)
        )
