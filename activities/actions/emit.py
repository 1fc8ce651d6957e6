"""`emit`: raise an event in the workspace, or publish it to a queue."""

from activities.action import Action, Call
from adapters.amqp.publisher import Publisher
from adapters.clock import now_ms
from adapters.mongo.inbox import Inbox
from genjin.actions import internal
from genjin.crm.messages import Outgoing, message_from_flow
from genjin.events import EVENT_TYPE
from genjin.jsondata import to_bytes
from genjin.machine.emitting import emitted_event
from genjin.machine.outcomes import Accepted


class Emit(Action[internal.Emit]):
    contract = internal.EMIT

    def repeatable(self, arguments: internal.Emit, call: Call) -> bool:
        return True

    async def perform(self, arguments: internal.Emit, call: Call) -> Accepted:
        settings = call.services.settings
        if arguments.queue == settings.queue:
            keys = settings.crm.message_keys
            body = message_from_flow(
                arguments.type, arguments.data, message_id=call.key, workspace=call.workspace, keys=keys
            )
        else:
            body = to_bytes({"type": arguments.type, "id": call.key, "data": arguments.data})
        # An event that would come straight back from the queue is stored at once, so that it keeps its cause.
        if arguments.queue and not (arguments.queue == settings.queue and EVENT_TYPE.fullmatch(arguments.type)):
            await call.services.get(Publisher).publish(Outgoing(queue=arguments.queue, id=call.key, body=body))
        else:
            event = emitted_event(arguments.type, arguments.data, key=call.key, cause=call.cause, now=now_ms())
            await call.services.get(Inbox).store(call.workspace, [event])
        return Accepted({"id": call.key})


ACTION = Emit()
