"""`emit`: raise an event in the workspace, or publish it to a queue."""

from activities.action import Action, Call
from adapters.amqp.publisher import Publisher
from adapters.clock import now_ms
from adapters.mongo.inbox import Inbox
from genjin.actions import internal
from genjin.crm.messages import DEFAULT_WORKSPACE, Outgoing
from genjin.errors import InvalidInput, PermanentError
from genjin.events import read_event
from genjin.jsondata import to_bytes
from genjin.machine.outcomes import Accepted


class Emit(Action[internal.Emit]):
    contract = internal.EMIT

    def repeatable(self, arguments: internal.Emit, call: Call) -> bool:
        return True

    async def perform(self, arguments: internal.Emit, call: Call) -> Accepted:
        body = {"type": arguments.type, "id": call.key, "data": arguments.data}
        if arguments.queue:
            # On genjin's own queue `wsId` picks the workspace, and a flow may act only in its own.
            if arguments.queue == call.services.settings.queue:
                if str(arguments.data.get("wsId", call.workspace)) != call.workspace:
                    raise PermanentError("bad_argument", "emit: data.wsId names another workspace")
                if call.workspace != DEFAULT_WORKSPACE:
                    body["data"] = arguments.data | {"wsId": call.workspace}
            message = Outgoing(queue=arguments.queue, id=call.key, body=to_bytes(body))
            await call.services.get(Publisher).publish(message)
            return Accepted({"id": call.key})
        try:
            event = read_event(body, source="flow", now=now_ms(), zone=call.settings.zone, default_id=call.key)
        except InvalidInput as error:
            raise PermanentError("bad_argument", f"emit: {error}") from None
        await call.services.get(Inbox).store(call.workspace, [event])
        return Accepted({"id": call.key})


ACTION = Emit()
