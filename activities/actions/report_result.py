"""A CRM job tells its `resultHandler` how it went."""

from activities.action import Action, Call
from adapters.amqp.publisher import Publisher
from adapters.checkpoints import checkpoint
from adapters.mongo.job_endings import JobEndings
from adapters.mongo.ledger import Ledger
from adapters.services import Services
from genjin.actions import internal
from genjin.crm.jobs import job_of, step_key
from genjin.crm.messages import Job, Outgoing, result_message
from genjin.identity import ref_of
from genjin.jsondata import JsonObject
from genjin.machine.outcomes import Accepted, Failed


class ReportResult(Action[internal.Report]):
    contract = internal.REPORT_RESULT

    def repeatable(self, arguments: internal.Report, call: Call) -> bool:
        return True

    async def perform(self, arguments: internal.Report, call: Call) -> Accepted:
        ref = ref_of(call.key)
        # A success needs no decision, since the ledger has it for good.
        error = await call.services.get(JobEndings).decide(ref, arguments.error) if arguments.error else None
        message = await publish_result(call.services, ref, job_of(call.trigger), error)
        return Accepted({"queue": message.queue, "id": message.id})


async def publish_result(services: Services, ref: str, job: Job, error: JsonObject | None) -> Outgoing:
    """What the action returned, or was answered, may be large or secret. It comes from the ledger, not from history."""
    ledger, key = services.get(Ledger), step_key(ref, job.type, job.type)
    if error is None:
        message = result_message(job, result=(await ledger.accepted(key)).result)
    else:
        entry = await ledger.get(key)
        last = ledger.open(entry.outcome) if entry and entry.state == "failed" else None
        response = last.response if isinstance(last, Failed) and last.code == error["code"] else None
        message = result_message(job, error=error | (response or {}))
    await services.get(Publisher).publish(message)
    checkpoint("result published", job.id)
    return message


ACTION = ReportResult()
