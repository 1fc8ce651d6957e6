"""`getCustomer`: read a customer, and one employee's record of them."""

from activities.action import Call
from activities.wecom_action import WeComAction, api_of
from adapters.wecom.contacts import WECHAT_USER, WECOM_USER, follower
from adapters.wecom.listings import Listings
from genjin.actions.wecom import GET_CUSTOMER, GetCustomer
from genjin.durations import SECOND
from genjin.machine.outcomes import Accepted


class GetCustomerAction(WeComAction[GetCustomer]):
    contract = GET_CUSTOMER

    def repeatable(self, arguments: GetCustomer, call: Call) -> bool:
        return True

    def contact(self, arguments: GetCustomer) -> tuple[str | None, str]:
        return arguments.employee_id, arguments.customer_id

    async def send(self, arguments: GetCustomer, call: Call) -> Accepted:
        customer, followers = await call.services.get(Listings).read(api_of(call), arguments.customer_id)
        record = follower(followers, arguments.employee_id, arguments.customer_id) if arguments.employee_id else {}
        records = [record] if record else followers.values()
        result = {
            "name": customer.get("name"),
            "type": {WECHAT_USER: "wechat", WECOM_USER: "wecom"}.get(customer.get("type", 0)),
            "gender": {1: "male", 2: "female"}.get(customer.get("gender", 0)),
            "avatar": customer.get("avatar"),
            "unionId": customer.get("unionid"),
            "corpName": customer.get("corp_name"),
            "employees": [one["userid"] for one in followers.values()],
            "tags": list(dict.fromkeys(tag["tag_name"] for one in records for tag in one.get("tags") or [])),
            "remark": record.get("remark"),
            "description": record.get("description"),
            "company": record.get("remark_corp_name"),
            "mobiles": record.get("remark_mobiles") or [],
            "state": record.get("state"),
            "addWay": record.get("add_way"),
            "addedAt": record["createtime"] * SECOND if record.get("createtime") else None,
        }
        return Accepted(result, summary={"name": result["name"], "tags": result["tags"]})


ACTION = GetCustomerAction()
