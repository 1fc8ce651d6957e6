"""One flow for a test, and customers who go through it side by side."""

import asyncio
import json
import secrets
from contextlib import asynccontextmanager

from adapters.mongo.inbox import Inbox, event_from
from adapters.services import Services
from adapters.settings import WorkspaceSettings

GATEWAY_SECRET = "0123456789abcdef0123"
SOON = {"attempts": 3, "delay": "100ms"}


def act(action, arguments=None, **fields):
    return {"id": action, "action": action, "with": arguments or {}, "saveAs": "result", "retry": SOON} | fields


def error_of(shown):
    errors = [line["error"] for line in shown["trace"] if "error" in line]
    assert shown["status"] == "failed", shown
    return errors[-1]


def kinds(shown):
    return [line["kind"] for line in shown["trace"]]


@asynccontextmanager
async def services_with(system, wecom):
    """The system's database, as a process sees it whose only workspace, `other`, has this `wecom` table."""
    settings = system.settings.model_copy(update={"workspaces": {"other": WorkspaceSettings(wecom=wecom)}})
    async with Services(settings) as services:
        yield services


class Play:
    def __init__(self, system, sandbox):
        self.system, self.sandbox = system, sandbox
        self.flow = f"f{secrets.token_hex(4)}"

    async def publish(self, *steps, on="friend.added", when=None, void="friend.removed", workspace="default"):
        when = when or f"event.state == '{self.flow}'"
        trigger = {"on": on, "instanceKey": ["customerId"], "when": when, "reenter": "never"}
        flow = {"trigger": trigger, "void": [{"on": void}], "steps": steps}
        await self.system.publish({f"{self.flow}.yaml": json.dumps(flow, ensure_ascii=False)}, workspace)

    async def add(self, *customers, employee="li", **how):
        adding = (self.sandbox.add_customer(employee, name, state=self.flow, **how) for name in customers)
        assert set(await asyncio.gather(*adding)) == {200}

    def instance(self, customer):
        return f"default:{self.flow}:{customer}"

    async def ended(self, customer):
        return await self.system.ended(self.instance(customer))

    async def result(self, customer):
        shown = await self.ended(customer)
        assert shown["status"] == "completed", shown
        return shown["ctx"]["result"]

    async def error(self, customer):
        return error_of(await self.ended(customer))

    def texts(self, to):
        return [message["text"] for message in self.sandbox.received(to)]

    async def events(self, **query):
        found = self.system.services.get(Inbox).collection.find(query, sort=[("position", 1)])
        return [event_from(document) async for document in found]
