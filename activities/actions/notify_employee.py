"""`notifyEmployee`: a text from the app. WeCom's duplicate check is off: it would swallow an intended repeat."""

from activities.action import Call
from activities.wecom_action import WeComAction, api_of
from adapters.wecom import app_messages
from genjin.actions.wecom import NOTIFY_EMPLOYEE, NotifyEmployee
from genjin.machine.outcomes import Accepted


class NotifyEmployeeAction(WeComAction[NotifyEmployee]):
    contract = NOTIFY_EMPLOYEE

    async def get_ready(self, arguments: NotifyEmployee, call: Call) -> None:
        await api_of(call).token()
        await app_messages.reserve(api_of(call), arguments.recipients)

    async def send(self, arguments: NotifyEmployee, call: Call) -> Accepted:
        message = {"msgtype": "text", "text": {"content": arguments.text}}
        _, failed = await app_messages.send(api_of(call), arguments.recipients, message, repeatable=False)
        return Accepted({"failed": failed, "sent": [name for name in arguments.recipients if name not in failed]})


ACTION = NotifyEmployeeAction()
