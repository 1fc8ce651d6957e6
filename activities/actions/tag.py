"""`tag`: add and remove the company's tags on one employee's customer."""

from activities.action import Call
from activities.own_changes import keep_in_record
from activities.wecom_action import WeComAction, api_of
from adapters.clock import now_ms
from adapters.wecom.contacts import read_follower
from adapters.wecom.listings import Listings
from adapters.wecom.tags import find_tags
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
        api, employee, customer = api_of(call), arguments.employee_id, arguments.customer_id
        added, removed = await find_tags(api, arguments.add), await find_tags(api, arguments.remove)
        body: JsonObject = {
            "userid": employee,
            "external_userid": customer,
            "add_tag": [tag.id for tag in added],
            "remove_tag": [tag.id for tag in removed],
        }
        await api.post("externalcontact/mark_tag", body, repeatable=True, about=customer)
        await call.services.get(Listings).notice_opt_out_tag(call.workspace, customer, employee, added, source="flow")
        await keep_in_record(
            call, customer, lambda record: record.change_tags(employee, add=added, remove=removed, now=now_ms())
        )
        return Accepted(receipt=body)

    async def ask_for_result(self, receipt: JsonObject, call: Call) -> Confirmed | Unsettled:
        record = await read_follower(api_of(call), receipt["userid"], receipt["external_userid"])
        present = {tag.get("tag_id") for tag in record.get("tags") or []}
        done = present.issuperset(receipt["add_tag"]) and present.isdisjoint(receipt["remove_tag"])
        return Confirmed() if done else Unsettled()


ACTION = TagAction()
