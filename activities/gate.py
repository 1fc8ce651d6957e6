"""The last check before an effect, read from MongoDB and never from the workflow's memory."""

import asyncio

from adapters.clock import now_ms
from adapters.mongo.caps import Caps
from adapters.mongo.catalog import Catalog
from adapters.mongo.connection import Document
from adapters.mongo.inbox import Inbox
from adapters.mongo.instances import Instances
from adapters.mongo.locks import Locks
from adapters.services import Service, Services
from genjin.events import Event, key_text
from genjin.jsondata import JsonObject
from genjin.language.holds import is_customer_message
from genjin.machine.outcomes import Held
from genjin.machine.payloads import Look, News
from genjin.machine.state import Effect, Status
from genjin.routing import superseded_by
from genjin.steps.action import PAUSED

GONE: tuple[Status, str] = ("cancelled", "its record is gone")


def capped_customer(effect: Effect, trigger: JsonObject) -> str | None:
    if not is_customer_message(effect.action, effect.arguments) or effect.arguments.get("groupId"):
        return None
    return key_text((trigger | effect.arguments).get("customerId"))


class Gate(Service):
    def __init__(self, services: Services) -> None:
        self._settings = services.settings
        self._instances = services.get(Instances)
        self._inbox = services.get(Inbox)
        self._catalog = services.get(Catalog)
        self._locks = services.get(Locks)
        self._caps = services.get(Caps)

    async def check(self, effect: Effect, look: Look, row: Document, trigger: Event) -> News | Held | None:
        """None lets the effect through. Holds come first, so that the inbox is read as late as it can be."""
        hold = await self._hold(effect, row, trigger)
        if row["kind"] == "job":
            news, paused = (await self.news(look))[0], False
        else:
            (news, _), live = await asyncio.gather(self.news(look), self._catalog.of(row["workspace"]))
            paused = live.is_paused(row["flow"])
        if news.stop or news.events:
            return news
        return Held(PAUSED) if paused else hold

    async def news(self, look: Look) -> tuple[News, int]:
        """The events that the instance has not consumed, whether it was ended from outside, and its row's revision."""
        if look.subscription is None:
            stop, revision = await self.standing(look.ref)
            return News(stop=stop), revision
        (stop, revision), (events, more) = await asyncio.gather(
            self.standing(look.ref), self._inbox.unconsumed(look.subscription, look.cursor)
        )
        return News(events=events, more=more, stop=stop), revision

    async def standing(self, ref: str) -> tuple[tuple[Status, str] | None, int]:
        row = await self._instances.standing(ref)
        if row is None:
            return GONE, 0
        if row["status"] != "running":
            return (row["status"], row["reason"]), row["revision"]
        if "lock" in row and (lock := await self._locks.get(row["lock"])) and lock["holder"] != ref:
            return ("superseded", superseded_by(lock["instance"])), row["revision"]
        return None, row["revision"]

    async def _hold(self, effect: Effect, row: Document, trigger: Event) -> Held | None:
        if not is_customer_message(effect.action, effect.arguments):
            return None
        now = now_ms()
        if effect.window and (opens_at := effect.window.opens_at(now, row["zone"])) > now:
            return Held("sendWindow", opens_at)
        cap, customer = self._settings.workspace(row["workspace"]).message_cap, capped_customer(effect, trigger.data)
        if cap and customer and (free_at := await self._caps.reserve(row["workspace"], customer, effect.key, cap)):
            return Held("message_cap", free_at)
        return None

    async def not_sent(self, effect: Effect, row: Document, trigger: Event) -> None:
        customer = capped_customer(effect, trigger.data)
        if customer and self._settings.workspace(row["workspace"]).message_cap:
            await self._caps.give_back(row["workspace"], customer, effect.key)
