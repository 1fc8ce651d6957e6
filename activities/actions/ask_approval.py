"""`askApproval`: a card with one button for each option. The interpreter matches the click by the card's task id."""

from contextlib import suppress

from activities.action import Call
from activities.wecom_action import WeComAction, api_of
from adapters.wecom import app_messages
from genjin.actions.wecom import ASK_APPROVAL, Question
from genjin.durations import HOUR, SECOND
from genjin.errors import PermanentError
from genjin.jsondata import JsonObject
from genjin.machine.outcomes import Accepted, Withdrawn

_TASK_ID_USED = "42014"
_LONGEST_DUPLICATE_CHECK = 4 * HOUR
_CLOSED = "已失效"


class AskApprovalAction(WeComAction[Question]):
    contract = ASK_APPROVAL

    def repeatable(self, arguments: Question, call: Call) -> bool:
        """The task id makes each request unique, so WeCom's duplicate check drops true repeats only."""
        return True

    async def get_ready(self, arguments: Question, call: Call) -> None:
        await api_of(call).token()
        await app_messages.reserve(api_of(call), [arguments.asked])

    async def send(self, arguments: Question, call: Call) -> Accepted:
        shown = arguments.card
        card = {
            "card_type": "button_interaction",
            "task_id": call.key,
            "main_title": {"title": shown.title},
            "button_list": [{"text": label, "key": option} for option, label in shown.labels.items()],
        }
        message = {
            "msgtype": "template_card",
            "template_card": card | ({"sub_title_text": shown.text} if shown.text else {}),
            "enable_duplicate_check": 1,
            "duplicate_check_interval": _LONGEST_DUPLICATE_CHECK // SECOND,
        }
        try:
            answer, _ = await app_messages.send(api_of(call), [arguments.asked], message, repeatable=True)
        except PermanentError as error:
            if error.code != _TASK_ID_USED:
                raise
            answer = {}
        receipt = {"to": arguments.asked, "code": answer.get("response_code"), "labels": shown.labels}
        return Accepted(receipt=receipt, outstanding=True)

    async def withdraw(self, receipt: JsonObject, call: Call, answer: str | None) -> Withdrawn:
        api = api_of(call)
        body = {"agentid": api.app.agent_id, "userids": [receipt["to"]], "response_code": receipt["code"]}
        # The code works once, for 72 hours. Buttons that stay do no harm, since a late click is ignored.
        if receipt["code"]:
            with suppress(PermanentError):
                button = {"button": {"replace_name": receipt.get("labels", {}).get(answer, answer) or _CLOSED}}
                await api.post("message/update_template_card", body | button, repeatable=True)
        return Withdrawn()


ACTION = AskApprovalAction()
