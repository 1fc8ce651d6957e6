"""`handOver`: give a customer-service conversation to the human agents' queue, or to one agent."""

from activities.action import Call
from activities.wecom_action import WeComAction, api_of
from adapters.wecom import kf
from genjin.actions.wecom import HAND_OVER, HandOver
from genjin.machine.outcomes import Accepted

_STATES = {kf.QUEUED: "queued", kf.WITH_AGENT: "agent", kf.ENDED: "ended"}


class HandOverAction(WeComAction[HandOver]):
    contract = HAND_OVER

    def repeatable(self, arguments: HandOver, call: Call) -> bool:
        """The state is read first, so a repeat finds the work done."""
        return True

    async def send(self, arguments: HandOver, call: Call) -> Accepted:
        account = kf.account_for(arguments.open_kf_id, call.trigger)
        now = await kf.hand_over(api_of(call), account, arguments.customer_id, arguments.to, call.key)
        return Accepted({"state": _STATES[now.state], "agent": now.agent})


ACTION = HandOverAction()
