"""`sendText`: as a task for the employee to send, through customer service, or through the gateway."""

from dataclasses import asdict

from activities.action import Call
from activities.wecom_action import WeComAction, api_of
from adapters.wecom import gateway, kf, mass_send
from adapters.wecom.mass_send import Target
from adapters.wecom.media import Uploads
from genjin.actions.wecom import SEND_TEXT, SendText
from genjin.errors import PermanentError
from genjin.jsondata import JsonObject
from genjin.machine.outcomes import Accepted, Confirmed, Unsettled, Withdrawn


class SendTextAction(WeComAction[SendText]):
    contract = SEND_TEXT

    def repeatable(self, arguments: SendText, call: Call) -> bool:
        return arguments.route(call.trigger.source) == "kf"

    def contact(self, arguments: SendText) -> tuple[str | None, str] | None:
        return None if arguments.group_id else (arguments.employee_id, _target(arguments).recipient)

    async def get_ready(self, arguments: SendText, call: Call) -> None:
        route = arguments.route(call.trigger.source)
        if objection := arguments.objection(route):
            raise PermanentError("bad_argument", objection)
        if route == "task" and arguments.group_id and not arguments.employee_id:
            raise PermanentError("bad_argument", "a task for a group needs employeeId: the group's owner, who sends it")
        if route != "gateway":
            await api_of(call).token()
            await call.services.get(Uploads).attachments(api_of(call), arguments.attachments, for_kf=route == "kf")

    async def send(self, arguments: SendText, call: Call) -> Accepted:
        route, target = arguments.route(call.trigger.source), _target(arguments)
        if route == "gateway":
            sent = await gateway.send_text(
                call.services,
                call.workspace,
                target.sender,
                target.recipient,
                arguments.text,
                before_send=call.before_send,
            )
            return Accepted({"via": route} | sent)
        api = api_of(call)
        async with call.services.get(Uploads).message(
            api, arguments.text, arguments.attachments, for_kf=route == "kf"
        ) as message:
            if route == "task":
                return _waiting(await mass_send.create_task(api, target, message, call.key), target)
            account = kf.account_for(arguments.open_kf_id, call.trigger)
            ids = await kf.send_messages(api, account, target.recipient, message, call.key)
            return Accepted({"via": route, "messageId": ids[0]})

    async def recover(self, arguments: SendText, call: Call, claimed_at: int) -> Accepted | None:
        if arguments.route(call.trigger.source) != "task":
            return None
        target = _target(arguments)
        msgid = await mass_send.find_task(api_of(call), target, arguments.text, claimed_at, call.key)
        return _waiting(msgid, target) if msgid else None

    async def ask_for_result(self, receipt: JsonObject, call: Call) -> Confirmed | Unsettled:
        sent = await mass_send.watch(api_of(call), receipt["msgid"], Target(**receipt["target"]))
        return Confirmed(sent) if sent else Unsettled()

    async def withdraw(self, receipt: JsonObject, call: Call, answer: str | None) -> Withdrawn | Confirmed:
        sent = await mass_send.cancel_task(api_of(call), receipt["msgid"], Target(**receipt["target"]))
        return Confirmed(sent) if sent else Withdrawn()


def _target(arguments: SendText) -> Target:
    return Target(arguments.group_id or arguments.customer_id or "", bool(arguments.group_id), arguments.employee_id)


def _waiting(msgid: str, target: Target) -> Accepted:
    receipt = {"msgid": msgid, "target": asdict(target)}
    return Accepted({"via": "task", "messageId": msgid}, receipt=receipt, outstanding=True)


ACTION = SendTextAction()
