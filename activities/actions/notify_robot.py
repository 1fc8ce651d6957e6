"""`notifyRobot`: a text in an internal group, through its robot."""

from activities.action import Call
from activities.wecom_action import WeComAction
from adapters.http.bodies import json_body
from adapters.http.request import Request, read_url
from adapters.wecom.api import with_errcode
from adapters.wecom.client import WeComClient
from adapters.wecom.errcodes import error_of
from adapters.wecom.quota import Quota
from adapters.wecom.settings import OFFICIAL_URL
from genjin.actions.wecom import NOTIFY_ROBOT, NotifyRobot
from genjin.durations import MINUTE, SECOND
from genjin.errors import PermanentError
from genjin.jsondata import digest
from genjin.machine.outcomes import Accepted

_PER_ROBOT = {MINUTE: 20}
_TIMEOUT = 10 * SECOND


class NotifyRobotAction(WeComAction[NotifyRobot]):
    contract = NOTIFY_ROBOT

    async def get_ready(self, arguments: NotifyRobot, call: Call) -> None:
        name = f"robot:{digest(_address(arguments.robot, call))}"
        await call.services.get(Quota).spend_exactly(name, _PER_ROBOT, f"messages to the robot {arguments.robot}")

    async def send(self, arguments: NotifyRobot, call: Call) -> Accepted:
        request = Request(
            method="POST",
            url=read_url(_address(arguments.robot, call), f"the address of the robot {arguments.robot}"),
            body=json_body({"msgtype": "text", "text": {"content": arguments.text}}),
            timeout_ms=_TIMEOUT,
            before_send=call.before_send,
        )
        answer = await call.services.get(WeComClient).ask(request, peer="WeCom", repeatable=False)
        if code := with_errcode(answer, repeatable=False)["errcode"]:
            raise error_of(code, about=arguments.robot)
        return Accepted()


def _address(robot: str, call: Call) -> str:
    if robot not in call.settings.robots:
        raise PermanentError("not_configured", f"add the robot {robot!r} to [workspaces.{call.workspace}.robots]")
    key, app = call.settings.robots[robot].get_secret_value(), call.settings.wecom
    return key if "://" in key else f"{app.base_url if app else OFFICIAL_URL}/cgi-bin/webhook/send?key={key}"


ACTION = NotifyRobotAction()
