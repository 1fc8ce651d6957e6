"""What people do in the sandbox, and what can be read from it. Those that call back give the bridge's status."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from adapters.clock import now_ms
from adapters.wecom.wire import Connections
from cli.sandbox import callbacks, contacts, customer_messages
from cli.sandbox.company import CORP_ID, Company, app_settings, new_id
from genjin.durations import MINUTE, SECOND
from genjin.jsondata import JsonObject


class Controls:
    def __init__(
        self,
        *,
        callback_url: str | None = None,
        state: Path | None = None,
        auto_tap: bool = False,
        corp_id: str = CORP_ID,
        on_message: Callable[[JsonObject], object] | None = None,
    ) -> None:
        self.company = Company(corp_id, state, on_message)
        self.company.auto_tap = auto_tap
        self.callback_url = callback_url
        self._connections = Connections()
        self._faults: list[JsonObject] = []

    def settings(self, url: str) -> JsonObject:
        return app_settings(url, self.company.corp_id)

    def configure(self, callback_url: str | None = None, auto_tap: bool | None = None) -> None:
        self.callback_url = callback_url or self.callback_url
        self.company.auto_tap = self.company.auto_tap if auto_tap is None else auto_tap

    async def close(self) -> None:
        await self._connections.close()
        self.company.close()

    async def event(self, fields: JsonObject, times: int = 1) -> int:
        """Any callback; the usual header is filled in. `times` 2 repeats it, and 0 loses it."""
        header = {"ToUserName": self.company.corp_id, "FromUserName": "sys", "CreateTime": now_ms() // SECOND}
        fields, status = header | {"MsgType": "event"} | fields, 0
        if url := self.callback_url:
            for _ in range(times):
                sent_at = now_ms()
                status = await callbacks.deliver(self._connections, url, self.company.corp_id, fields)
                self.company.append(
                    "callbacks", {"fields": fields, "at": sent_at, "status": status, "doneAt": now_ms()}
                )
        return status

    def callbacks(self) -> list[JsonObject]:
        return list(self.company.table("callbacks").values())

    def add_employee(self, employee: str) -> None:
        self.company.hire(employee)

    async def add_customer(
        self,
        employee: str,
        customer: str,
        state: str | None = None,
        half: bool = False,
        welcome_code: bool = True,
        times: int = 1,
    ) -> int:
        """After a `half` add, a second call is the employee's acceptance."""
        company, code = self.company, None
        company.hire(employee)
        before = company.followers(customer).get(employee.lower(), {})
        earlier = company.table("welcome_codes").get(before.get("code", ""), {})
        if welcome_code and not (before.get("status") == "half" and earlier.get("used")):
            code = new_id("welcome")
            issued = {"employee": employee, "customer": customer, "at": company.now(), "used": False}
            company.put("welcome_codes", code, issued)
        added = {"createtime": now_ms() // SECOND, "add_way": 1, "state": state, "code": code}
        company.relate(employee, customer, status="half" if half else "friend", **added)
        change = "add_half_external_contact" if half else "add_external_contact"
        return await self._contact_event(change, employee, customer, times, State=state, WelcomeCode=code)

    async def remove_customer(
        self, employee: str, customer: str, by: Literal["customer", "employee"] = "customer", times: int = 1
    ) -> int:
        self.company.relate(employee, customer, status="blocked" if by == "customer" else "removed")
        change = "del_follow_user" if by == "customer" else "del_external_contact"
        return await self._contact_event(change, employee, customer, times)

    async def first_reply(self, employee: str, customer: str) -> int:
        """A customer who came by an acquisition link writes for the first time."""
        ids = {"UserID": employee, "ExternalUserID": customer, "LinkId": "sandbox-link"}
        return await self.event({"Event": "customer_acquisition", "ChangeType": "customer_start_chat", **ids})

    async def remove_employee(self, employee: str) -> int:
        self.company.put("employees", employee.lower(), False)
        return await self.event({"Event": "change_contact", "ChangeType": "delete_user", "UserID": employee})

    async def transfer(self, employee: str, customer: str, to: str, refused: bool = False, times: int = 1) -> int:
        """End a transfer, begun through the API or not. The new employee's event comes first: the harder order."""
        company, status = self.company, contacts.REFUSED if refused else contacts.DONE
        for key, begun in company.table("transfers").items():
            if begun["customer"] == customer and begun["status"] == contacts.WAITING:
                company.put("transfers", key, begun | {"status": status})
        if refused:
            return await self._contact_event("transfer_fail", to, customer, times, FailReason="customer_refused")
        company.relate(employee, customer, status="removed")
        company.relate(to, customer, status="friend", add_way=202, createtime=now_ms() // SECOND)
        await self._contact_event("add_external_contact", to, customer, times)
        return await self._contact_event("del_external_contact", employee, customer, times, Source="DELETE_BY_TRANSFER")

    async def change_group(self, group: str, join: Sequence[str] = (), leave: Sequence[str] = ()) -> int:
        self.company.put("groups", group, True)
        changed, status = {"Event": "change_external_chat", "ChatId": group, "ChangeType": "update"}, 0
        for detail, members in (("add_member", join), ("del_member", leave)):
            if members:
                listed = {"MemChangeCnt": len(members), "MemChangeList": {"Item": list(members)}}
                status = await self.event(changed | {"UpdateDetail": detail} | listed)
        return status

    async def dismiss_group(self, group: str) -> int:
        self.company.put("groups", group, False)
        return await self.event({"Event": "change_external_chat", "ChatId": group, "ChangeType": "dismiss"})

    def add_tag(self, name: str, group: str = "标签") -> str:
        self.company.put("tags", tag_id := new_id("et"), {"tag_name": name, "group_name": group})
        return tag_id

    async def click(self, employee: str, task_id: str, choice: str) -> int:
        clicked = {"EventKey": choice, "TaskId": task_id, "CardType": "button_interaction"}
        return await self.event({"Event": "template_card_event", "FromUserName": employee, **clicked})

    def cards(self) -> dict[str, JsonObject]:
        """By task id. `closedAs` is the text that has replaced a card's buttons."""
        return self.company.table("cards")

    async def kf_write(
        self, customer: str, text: str, account: str = "wk1", human: bool = False, times: int = 1
    ) -> int:
        """A customer writes to customer service. With `human`, an agent has taken the conversation."""
        company, token = self.company, new_id("kf")
        company.put("kf_accounts", account, True)
        company.put("kf_tokens", token, company.now() + 10 * MINUTE)
        company.put(f"kf_chats/{account}", customer, {"at": company.now(), "answers": 0, "human": human})
        sent = {"msgid": new_id("from"), "send_time": now_ms() // SECOND, "origin": 3, "external_userid": customer}
        company.append(f"kf_messages/{account}", sent | {"msgtype": "text", "text": {"content": text}})
        doorbell = {"Event": "kf_msg_or_event", "FromUserName": None, "Token": token, "OpenKfId": account}
        return await self.event(doorbell, times)

    async def _contact_event(self, change: str, employee: str, customer: str, times: int, **more: str | None) -> int:
        ids = {"UserID": employee, "ExternalUserID": customer}
        return await self.event({"Event": "change_external_contact", "ChangeType": change, **ids, **more}, times)

    def tap(self, customer: str | None = None, employee: str | None = None) -> int:
        """Send the waiting tasks, all or those of one customer, group or employee. Gives how many."""
        waiting = [
            task["msgid"]
            for task in self.tasks(customer)
            if task["status"] == "waiting" and (employee is None or employee in task["holders"].values())
        ]
        for msgid in waiting:
            customer_messages.send_task(self.company, msgid)
        return len(waiting)

    def tasks(self, customer: str | None = None) -> list[JsonObject]:
        """A task's `status` is waiting, sent or cancelled; `holders` maps each recipient to an employee."""
        tasks = self.company.table("tasks")
        return [tasks[msgid] for msgid in (self.company.table(f"tasks/{customer}").values() if customer else tasks)]

    def received(self, to: str | None = None) -> list[JsonObject]:
        """What reached a customer, group, employee or robot, or everyone, in order."""
        return list(self.company.table(f"received/{to}" if to else "received").values())

    def calls(self, path: str | None = None, containing: str = "") -> list[JsonObject]:
        """Every call to the API, repeats and refusals included: `{path, body, at, errcode, lost}`."""
        made = self.company.table("calls").values()
        return [call for call in made if path in (None, call["path"]) and containing in str(call["body"])]

    def inject(
        self,
        path: str,
        errcode: int = 0,
        delay: float = 0,
        lose: bool = False,
        times: int = 1,
        containing: str = "",
    ) -> None:
        """Spoil the next calls to `path` (`*` for any) whose body holds `containing`; `times` -1 is all of them.

        `errcode` refuses the call. `lose` makes the call and answers HTTP 502. `delay` makes it and answers late.
        """
        spoilt = {"errcode": errcode, "delay": delay, "lose": lose}
        self._faults.append({"path": path, "times": times, "containing": containing, **spoilt})

    def clear_faults(self) -> None:
        self._faults.clear()

    def expire_tokens(self) -> None:
        for token in self.company.table("tokens"):
            self.company.put("tokens", token, 0)

    def advance(self, seconds: float) -> None:
        """Age what the sandbox has issued: tokens, welcome codes, media and customer-service windows."""
        self.company.ahead_ms += int(seconds * SECOND)

    def _fault_for(self, path: str, body: JsonObject) -> JsonObject:
        for fault in self._faults:
            if fault["times"] and fault["path"] in (path, "*") and fault["containing"] in str(body):
                fault["times"] -= 1
                return fault
        return {}
