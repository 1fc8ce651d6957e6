"""Customers come, go, are handed on, and join groups."""

from collections.abc import Sequence
from typing import Literal
from urllib.parse import parse_qs, urlsplit

from adapters.clock import now_ms
from cli.sandbox import transfers
from cli.sandbox.company import new_id
from cli.sandbox.controls.base import BaseControls
from cli.sandbox.customer_messages import issue_welcome_code
from cli.sandbox.links import FIRST_LINK
from genjin.durations import SECOND
from genjin.errors import NotFound

_BY_QR_CODE, _BY_ACQUISITION_LINK, _SHARED_BY_COLLEAGUE, _ASSIGNED_BY_ADMIN = 1, 16, 201, 202


class ContactControls(BaseControls):
    async def add_customer(
        self,
        employee: str,
        customer: str,
        state: str | None = None,
        half: bool = False,
        welcome_code: bool = True,
        times: int = 1,
        *,
        name: str | None = None,
        union_id: str | None = None,
        corp_name: str | None = None,
        link_id: str | None = None,
    ) -> int:
        """After a `half` add, a second call is the employee's acceptance.

        `corp_name` makes the customer a WeCom user of that company, and such a contact gets no welcome.
        `link_id` is the acquisition link by which they came. One that the app did not make is from the console.
        """
        company = self.company
        given = {"name": name, "unionid": union_id, "corp_name": corp_name}
        if profile := {field: value for field, value in given.items() if value}:
            company.put("profiles", customer, company.table("profiles").get(customer, {}) | profile)
        before = company.followers(customer).get(employee.lower(), {})
        chat_begun = before.get("status") == "half" and before.get("chatBegun", False)
        has_code = welcome_code and not chat_begun and not corp_name
        code = issue_welcome_code(company, employee, customer) if has_code else None
        add_way = _BY_ACQUISITION_LINK if link_id else _BY_QR_CODE
        added = {"state": state, "code": code, "link": link_id, "chatBegun": chat_begun}
        self._begin_relation(employee, customer, add_way, status="half" if half else "friend", **added)
        change = "add_half_external_contact" if half else "add_external_contact"
        return await self._contact_event(change, employee, customer, times, State=state, WelcomeCode=code)

    def add_customers(self, employee: str, customers: Sequence[str], tags: Sequence[str] = ()) -> None:
        """Customers whom the employee already has, so there is no callback. `tags` are ids from `add_tag`."""
        self._require_tags(tags)
        for customer in customers:
            self._begin_relation(employee, customer, _BY_QR_CODE, status="friend", tags=list(tags))

    async def edit_customer(
        self, employee: str, customer: str, tags: Sequence[str] | None = None, remark: str | None = None, times: int = 1
    ) -> int:
        """The employee sets the customer's tags, as ids from `add_tag`, or their remark. The callback has neither."""
        if not self.company.followers(customer).get(employee.lower()):
            raise NotFound(f"{customer} has not added {employee}")
        self._require_tags(tags or ())
        given = {"tags": None if tags is None else list(tags), "remark": remark}
        self.company.relate(employee, customer, **{name: value for name, value in given.items() if value is not None})
        return await self._contact_event("edit_external_contact", employee, customer, times)

    async def open_link(self, url: str, customer: str) -> int:
        """A customer scans a contact code or opens an acquisition link, and adds the first of its employees."""
        address = urlsplit(url)
        link_id = address.path.rpartition("/")[2]
        if not (link := self.company.table("links").get(link_id)):
            raise NotFound("the app made no contact code or acquisition link with this address")
        if link["kind"] == "code":
            return await self.add_customer(link["employees"][0], customer, link["state"])
        state = parse_qs(address.query).get("customer_channel", [""])[0]
        state = state.encode()[:64].decode(errors="ignore")
        return await self.add_customer(link["employees"][0], customer, state or None, link_id=link_id)

    async def delete_link(self, link_id: str) -> int:
        """An admin deletes one of the app's acquisition links."""
        self.company.put("links", link_id, None)
        return await self.event({"Event": "customer_acquisition", "ChangeType": "delete_link", "LinkId": link_id})

    async def consent(self, employee: str, customer: str, times: int = 1) -> int:
        """The customer agrees to chat archiving. The callback has a new welcome code, unless the chat has begun."""
        if not (relation := self.company.followers(customer).get(employee.lower())):
            raise NotFound(f"{customer} has not added {employee}")
        code = None if relation.get("chatBegun") else issue_welcome_code(self.company, employee, customer)
        self.company.relate(employee, customer, consented=True, code=code)
        return await self._contact_event("msg_audit_approved", employee, customer, times, WelcomeCode=code)

    def chat(self, employee: str, customer: str) -> None:
        """The two write to each other. WeCom reports nothing of it, but it decides who gets a task."""
        if not self.company.followers(customer).get(employee.lower()):
            raise NotFound(f"{customer} has not added {employee}")
        self.company.relate(employee, customer, chatBegun=True)
        self.company.put("last_chatted", customer, employee.lower())

    async def first_reply(self, employee: str, customer: str) -> int:
        """A customer who came by an acquisition link writes. Only the app that made the link is told."""
        link_id = self.company.followers(customer).get(employee.lower(), {}).get("link") or FIRST_LINK
        if link_id != FIRST_LINK and link_id not in self.company.table("links"):
            return 0
        ids = {"UserID": employee, "ExternalUserID": customer, "LinkId": link_id}
        return await self.event({"Event": "customer_acquisition", "ChangeType": "customer_start_chat", **ids})

    async def remove_customer(
        self, employee: str, customer: str, by: Literal["customer", "employee"] = "customer", times: int = 1
    ) -> int:
        self.company.relate(employee, customer, status="blocked" if by == "customer" else "removed")
        change = "del_follow_user" if by == "customer" else "del_external_contact"
        return await self._contact_event(change, employee, customer, times)

    async def transfer(self, employee: str, customer: str, to: str, refused: bool = False, times: int = 1) -> int:
        """End a transfer, begun through the API or not.

        The new employee's callback comes first, which is the harder order. A departed employee has no callback.
        """
        transfers.finish(self.company, customer, transfers.REFUSED if refused else transfers.DONE)
        if refused:
            return await self._contact_event("transfer_fail", to, customer, times, FailReason="customer_refused")
        self.company.relate(employee, customer, status="removed")
        self._begin_relation(to, customer, _ASSIGNED_BY_ADMIN, status="friend")
        status = await self._contact_event("add_external_contact", to, customer, times)
        if not self.company.employs(employee):
            return status
        return await self._contact_event("del_external_contact", employee, customer, times, Source="DELETE_BY_TRANSFER")

    async def share_customer(self, customer: str, to: str, times: int = 1) -> int:
        """A colleague shares a customer with `to`, and keeps them too."""
        self._begin_relation(to, customer, _SHARED_BY_COLLEAGUE, status="friend")
        return await self._contact_event("add_external_contact", to, customer, times)

    async def change_group(
        self, group: str, join: Sequence[str] = (), leave: Sequence[str] = (), owner: str | None = None
    ) -> int:
        """Only its `owner` can send a task to a group. Until one is named, any employee can."""
        self.company.put("groups", group, True)
        if owner:
            self.company.put("group_owners", group, owner)
        changed, status = {"Event": "change_external_chat", "ChatId": group, "ChangeType": "update"}, 0
        for detail, members in (("add_member", join), ("del_member", leave)):
            if members:
                listed = {"MemChangeCnt": len(members), "MemChangeList": {"Item": list(members)}}
                status = await self.event(changed | {"UpdateDetail": detail} | listed)
        return status

    async def dismiss_group(self, group: str) -> int:
        self.company.put("groups", group, False)
        return await self.event({"Event": "change_external_chat", "ChatId": group, "ChangeType": "dismiss"})

    def add_tag(self, name: str, group: str = "标签", rule_group: Literal["own", "other"] | None = None) -> str:
        """Gives its id. A rule group's tag is not in the library, and only the app that made the group may use it."""
        tag_id = new_id("st" if rule_group else "et")
        self.company.put("tags", tag_id, {"tag_name": name, "group_name": group, "ruleGroup": rule_group})
        return tag_id

    def _require_tags(self, tags: Sequence[str]) -> None:
        if unknown := [tag for tag in tags if tag not in self.company.table("tags")]:
            raise NotFound(f"there is no tag with the id {unknown[0]}: add_tag gives one")

    def _begin_relation(self, employee: str, customer: str, add_way: int, **fields: object) -> None:
        self.company.hire(employee)
        self.company.relate(employee, customer, add_way=add_way, createtime=now_ms() // SECOND, **fields)

    async def _contact_event(self, change: str, employee: str, customer: str, times: int, **more: str | None) -> int:
        ids = {"UserID": employee, "ExternalUserID": customer}
        return await self.event({"Event": "change_external_contact", "ChangeType": change, **ids, **more}, times)
