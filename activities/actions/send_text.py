"""`sendText`: as a task for the employee to send, through customer service, or through the gateway."""

from activities.action import Call
from activities.tasks import joining
from activities.wecom_action import WeComAction, api_of
from adapters.wecom import gateway, kf
from adapters.wecom.media import Uploads
from genjin.actions.wecom import SEND_TEXT, SendText
from genjin.errors import PermanentError
from genjin.machine.outcomes import Accepted, Outcome


class SendTextAction(WeComAction[SendText]):
    contract = SEND_TEXT

    def repeatable(self, arguments: SendText, call: Call) -> bool:
        """A claim is handed over to a task at most once, and the task sees to it that WeCom is called once."""
        return arguments.route(call.trigger.source) != "gateway"

    async def get_ready(self, arguments: SendText, call: Call) -> None:
        route = arguments.route(call.trigger.source)
        if objection := arguments.objection(route):
            raise PermanentError("bad_argument", objection)
        if route == "task" and arguments.group_id and not arguments.employee_id:
            raise PermanentError("bad_argument", "a task for a group needs employeeId: the group's owner, who sends it")
        if route != "gateway":
            await api_of(call).token()
            await call.services.get(Uploads).attachments(api_of(call), arguments.attachments, for_kf=route == "kf")

    async def send(self, arguments: SendText, call: Call) -> Outcome:
        route, recipient = arguments.route(call.trigger.source), arguments.recipient
        if route == "task":
            return await joining.join(arguments, call)
        if route == "gateway":
            sender, text = arguments.employee_id, arguments.text
            sent = await gateway.send_text(
                call.services, call.workspace, sender, recipient, text, before_send=call.before_send
            )
            return Accepted({"via": route} | sent)
        api, uploads = api_of(call), call.services.get(Uploads)
        async with uploads.message(api, arguments.text, arguments.attachments, for_kf=True) as message:
            account = kf.account_for(arguments.open_kf_id, call.trigger)
            ids = await kf.send_messages(api, account, recipient, message, call.key)
            return Accepted({"via": route, "messageId": ids[0]})


ACTION = SendTextAction()
