"""A CRM job tells its `resultHandler` how it went."""

from activities.action import Action, Call
from adapters.amqp.publisher import Publisher
from adapters.mongo.ledger import Ledger
from genjin.actions import internal
from genjin.crm.jobs import job_of
from genjin.crm.messages import result_message
from genjin.identity import effect_key, ref_of
from genjin.machine.outcomes import Accepted


class ReportResult(Action[internal.Report]):
    contract = internal.REPORT_RESULT

    def repeatable(self, arguments: internal.Report, call: Call) -> bool:
        return True

    async def perform(self, arguments: internal.Report, call: Call) -> Accepted:
        job = job_of(call.trigger)
        if arguments.error:
            message = result_message(job, error=arguments.error)
        else:
            # The result may be large or secret, so it travels through the ledger and not through history.
            done = await call.services.get(Ledger).accepted(effect_key(ref_of(call.key), job.type, job.type, 1))
            message = result_message(job, result=done.result)
        await call.services.get(Publisher).publish(message)
        return Accepted({"queue": message.queue, "id": message.id})


ACTION = ReportResult()
