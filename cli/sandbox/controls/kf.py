"""Customers write to customer service, and agents take and end their conversations."""

from collections.abc import Sequence

from adapters.clock import now_ms
from cli.sandbox import kf
from cli.sandbox.company import new_id
from cli.sandbox.controls.base import BaseControls
from genjin.durations import MINUTE, SECOND
from genjin.jsondata import JsonObject

_FROM_CUSTOMER = 3
_STATES = {kf.NEW: "new", kf.WITH_BOT: "bot", kf.QUEUED: "queued", kf.WITH_AGENT: "agent", kf.ENDED: "ended"}


class KfControls(BaseControls):
    def add_kf_account(self, account: str, agents: Sequence[str] = kf.USUAL_AGENTS, managed: bool = True) -> None:
        """An account that is not `managed` is listed, but the app may not use it."""
        self.company.put("kf_accounts", account, True)
        self.company.put("kf_setups", account, {"agents": list(agents), "managed": managed})

    async def kf_write(
        self, customer: str, text: str, account: str = "wk1", human: bool = False, times: int = 1
    ) -> int:
        """A customer writes to customer service. With `human`, an agent has taken the conversation."""
        company, token = self.company, new_id("kf")
        company.put("kf_accounts", account, True)
        company.put("kf_tokens", token, company.now() + 10 * MINUTE)
        state = kf.conversation(company, account, customer)["state"]
        state = kf.NEW if state == kf.ENDED else state
        kf.change_conversation(company, account, customer, at=company.now(), answers=0, state=state)
        if human:
            self.kf_take(customer, account=account)
        sent = {"msgid": new_id("from"), "send_time": now_ms() // SECOND, "external_userid": customer}
        message = {"origin": _FROM_CUSTOMER, "msgtype": "text", "text": {"content": text}}
        company.append(f"kf_messages/{account}", sent | message)
        notice = {"Event": "kf_msg_or_event", "FromUserName": None, "Token": token, "OpenKfId": account}
        return await self.event(notice, times)

    def kf_take(self, customer: str, agent: str = kf.USUAL_AGENTS[0], account: str = "wk1") -> None:
        kf.change_conversation(self.company, account, customer, state=kf.WITH_AGENT, agent=agent)

    def kf_end(self, customer: str, account: str = "wk1") -> None:
        kf.change_conversation(self.company, account, customer, state=kf.ENDED, agent=None)

    def kf_conversation(self, customer: str, account: str = "wk1") -> JsonObject:
        """Its `state` (new, bot, queued, agent or ended), and the `agent` who has it."""
        chat = kf.conversation(self.company, account, customer)
        return {"state": _STATES[chat["state"]], "agent": chat["agent"]}
