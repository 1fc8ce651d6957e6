"""`remark`: change what one employee has noted about a customer."""

from activities.action import Call
from activities.own_changes import keep_in_record
from activities.wecom_action import WeComAction, api_of
from adapters.clock import now_ms
from adapters.wecom.contacts import WECOM_USER, follower, read_customer
from genjin.actions.wecom import REMARK, Remark
from genjin.jsondata import JsonObject
from genjin.machine.outcomes import Accepted, Confirmed, Unsettled

_WRITTEN_AS = {"company": "remark_company", "mobiles": "remark_mobiles"}
_READ_AS = {"company": "remark_corp_name", "mobiles": "remark_mobiles"}


class RemarkAction(WeComAction[Remark]):
    contract = REMARK

    def repeatable(self, arguments: Remark, call: Call) -> bool:
        return True

    def contact(self, arguments: Remark) -> tuple[str, str]:
        return arguments.employee_id, arguments.customer_id

    async def send(self, arguments: Remark, call: Call) -> Accepted:
        ids = {"userid": arguments.employee_id, "external_userid": arguments.customer_id}
        # Only the phone list can be empty, and WeCom clears it when given one empty string.
        fields = {_WRITTEN_AS.get(name, name): value or [""] for name, value in arguments.changes.items()}
        await api_of(call).post("externalcontact/remark", ids | fields, repeatable=True, about=arguments.customer_id)
        if remark := arguments.remark:
            await keep_in_record(
                call,
                arguments.customer_id,
                lambda record: record.change_remark(arguments.employee_id, remark, now=now_ms()),
            )
        return Accepted(receipt=ids | {"changes": arguments.changes})

    async def ask_for_result(self, receipt: JsonObject, call: Call) -> Confirmed | Unsettled:
        customer, followers = await read_customer(api_of(call), receipt["external_userid"])
        record, changes = follower(followers, receipt["userid"], receipt["external_userid"]), dict(receipt["changes"])
        if customer.get("type") == WECOM_USER:
            # WeCom accepts a company for such a customer, and does not keep it.
            changes.pop("company", None)
        done = all((record.get(_READ_AS.get(name, name)) or []) == value for name, value in changes.items())
        return Confirmed() if done else Unsettled()


ACTION = RemarkAction()
