"""`tag`: add and remove the company's tags on one employee's customer."""

from activities.action import Call
from activities.wecom_action import WeComAction, api_of
from adapters.wecom.contacts import read_follower
from adapters.wecom.tags import tag_ids
from genjin.actions.wecom import TAG, Tag
from genjin.jsondata import JsonObject
from genjin.machine.outcomes import Accepted, Confirmed, Unsettled


class TagAction(WeComAction[Tag]):
    contract = TAG

    def repeatable(self, arguments: Tag, call: Call) -> bool:
        return True

    def contact(self, arguments: Tag) -> tuple[str, str]:
        return arguments.employee_id, arguments.customer_id

    async def send(self, arguments: Tag, call: Call) -> Accepted:
        api = api_of(call)
        body: JsonObject = {
            "userid": arguments.employee_id,
            "external_userid": arguments.customer_id,
            "add_tag": await tag_ids(api, arguments.add),
            "remove_tag": await tag_ids(api, arguments.remove),
        }
        await api.post("externalcontact/mark_tag", body, repeatable=True, about=arguments.customer_id)
        return Accepted(receipt=body)

    async def ask_for_result(self, receipt: JsonObject, call: Call) -> Confirmed | Unsettled:
        record = await read_follower(api_of(call), receipt["userid"], receipt["external_userid"])
        present = {tag.get("tag_id") for tag in record.get("tags") or []}
        done = present.issuperset(receipt["add_tag"]) and present.isdisjoint(receipt["remove_tag"])
        return Confirmed() if done else Unsettled()


ACTION = TagAction()
