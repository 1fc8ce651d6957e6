"""The company's set-up, its clock, and its callbacks."""

from collections.abc import Callable
from pathlib import Path

from adapters.clock import now_ms
from cli.sandbox.callbacks import CallbackSender
from cli.sandbox.company import CORP_ID, CapPeriod, Company, app_settings
from genjin.durations import SECOND
from genjin.jsondata import JsonObject


class BaseControls:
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
        self._sender = CallbackSender()

    def settings(self, url: str) -> JsonObject:
        return app_settings(url, self.company.corp_id)

    def configure(
        self,
        callback_url: str | None = None,
        auto_tap: bool | None = None,
        *,
        dispatch_ms: int | None = None,
        mass_send_cap: CapPeriod | None = None,
        sender_wins: bool | None = None,
        archiving: bool | None = None,
        address_book: bool | None = None,
        account_limit: int | None = None,
        trusted_domain: str | None = None,
    ) -> None:
        """Changes only what is given. `cli.sandbox.company.Rules` explains the keywords."""
        self.callback_url = callback_url or self.callback_url
        self.company.auto_tap = self.company.auto_tap if auto_tap is None else auto_tap
        rules = {
            "dispatch_ms": dispatch_ms,
            "mass_send_cap": mass_send_cap,
            "sender_wins": sender_wins,
            "archiving": archiving,
            "address_book": address_book,
            "account_limit": account_limit,
            "trusted_domain": trusted_domain,
        }
        self.company.change_rules(**{name: value for name, value in rules.items() if value is not None})

    def advance(self, seconds: float) -> None:
        """Move the sandbox's clock on. That ages tokens, codes, media, tasks, caps and limits."""
        self.company.advance(int(seconds * SECOND))

    def expire_tokens(self) -> None:
        for token in self.company.table("tokens"):
            self.company.put("tokens", token, 0)

    async def event(self, fields: JsonObject, times: int = 1) -> int:
        """Any callback; the usual header is filled in. `times` 2 repeats it, and 0 loses it."""
        header = {"ToUserName": self.company.corp_id, "FromUserName": "sys", "CreateTime": now_ms() // SECOND}
        fields, status = header | {"MsgType": "event"} | fields, 0
        from_the_app = not (self.company.rules.address_book and fields.get("Event") == "change_contact")
        if url := self.callback_url:
            for _ in range(times):
                sent = {"fields": fields, "at": now_ms()}
                status = await self._sender.deliver(url, self.company.corp_id, fields, from_the_app)
                self.company.append("callbacks", sent | {"status": status, "doneAt": now_ms()})
        return status

    def callbacks(self) -> list[JsonObject]:
        return list(self.company.table("callbacks").values())

    async def close(self) -> None:
        await self._sender.close()
        self.company.close()
