"""A CRM job publishes the next message of its chain."""

from activities.action import Action, Call
from adapters.amqp.publisher import Publisher
from genjin.actions import internal
from genjin.crm.jobs import job_of
from genjin.crm.messages import chained_message
from genjin.machine.outcomes import Accepted


class PublishChained(Action[internal.Chain]):
    contract = internal.PUBLISH_CHAINED

    def repeatable(self, arguments: internal.Chain, call: Call) -> bool:
        return True

    async def perform(self, arguments: internal.Chain, call: Call) -> Accepted:
        message = chained_message(job_of(call.trigger))
        await call.services.get(Publisher).publish(message)
        return Accepted({"queue": message.queue, "id": message.id})


ACTION = PublishChained()
