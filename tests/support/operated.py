"""A deployment with two workers and two bridges, for the tests of the command line and of the API.

Each test has a workspace of its own.
"""

import itertools
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from adapters.mongo.filters import LetterFilter
from cli.sandbox.app import Sandbox
from engine.operations.dead_letters import list_dead_letters
from genjin.identity import instance_id
from genjin.jsondata import digest
from tests.support.serving import serve
from tests.support.system import running
from tests.support.targets import target
from tests.support.waiting import eventually

WITH_WECOM = "default"

WAITING = """
trigger: {on: lead.created, instanceKey: [customerId], reenter: afterEnd}
void: never
steps:
  - {id: wait, delay: 1d}
"""

CALLING = """
trigger: {on: order.placed, instanceKey: [customerId], reenter: afterEnd}
void: never
steps:
  - {id: unpaid, waitFor: [{on: order.paid}], timeout: 1d}
  - {id: call, action: requestUrl, with: {url: "URL"}}
"""

ASKING = """
trigger: {on: discount.asked, instanceKey: [customerId], reenter: afterEnd}
void: never
steps:
  - {id: ask, action: askApproval, with: {to: boss, title: 折扣, options: [同意, 拒绝]}, timeout: 1d, saveAs: answer}
"""

_names = (f"shop{number}" for number in itertools.count())


@dataclass
class Shop:
    """One workspace, and the ways in which a test brings it to a state."""

    system: Any
    hook: Any
    name: str = field(default_factory=lambda: next(_names))

    async def waiting(self, *customers, flow="nurture"):
        await self.system.publish({f"{flow}.yaml": WAITING}, self.name)
        return await self.enter(*customers, flow=flow)

    async def enter(self, *customers, flow="nurture", on="lead.created", step="wait"):
        instances = [instance_id(self.name, flow, customer) for customer in customers]
        for customer, instance in zip(customers, instances, strict=True):
            await self.system.send(on, {"customerId": customer}, workspace=self.name)
            await self.system.until(instance, status="running", step=step)
        return instances

    @property
    def path(self):
        """At the webhook."""
        return f"/{digest(self.name)}"

    @property
    def calls(self):
        return self.hook.at(self.path)

    def answer(self, status):
        self.hook.answer(self.path, status)

    async def about_to_call(self, *customers):
        await self.system.publish({"order.yaml": CALLING.replace("URL", self.hook.url + self.path)}, self.name)
        return await self.enter(*customers, flow="order", on="order.placed", step="unpaid")

    async def pay(self, customer):
        await self.system.send("order.paid", {"customerId": customer}, workspace=self.name)

    async def failed(self, *customers):
        """Instances whose call was refused. The target then works again."""
        self.answer(400)
        instances = await self.about_to_call(*customers)
        for customer, instance in zip(customers, instances, strict=True):
            await self.pay(customer)
            assert (await self.system.ended(instance))["status"] == "failed"
        self.answer(200)
        return instances

    async def asking(self, customer):
        await self.system.publish({"discount.yaml": ASKING}, self.name)
        [instance] = await self.enter(customer, flow="discount", on="discount.asked", step="ask")

        async def card_is_out():
            return any(line["kind"] == "attempt" for line in (await self.system.show(instance))["trace"])

        await eventually(card_is_out)
        return instance

    async def dead_letters(self):
        """A job that failed, whose target then works again, and a message of no known type. Returns the job."""
        self.answer(400)
        data = {"wsId": self.name, "url": self.hook.url + self.path, "headers": {"X-Key": "hunter2"}}
        await self.system.enqueue({"type": "requestUrl", "id": "j1", "data": data})
        await self.system.enqueue({"type": "requestUri", "data": data})

        async def both_listed():
            return len((await list_dead_letters(self.system.services, self.name, LetterFilter())).items) == 2

        await eventually(both_listed)
        await self.system.ended(job := instance_id(self.name, "requestUrl", "j1"))
        self.answer(200)
        return job


@asynccontextmanager
async def deployment(stack, folder):
    """Yields what makes a `Shop`."""
    sandbox = Sandbox()
    sandbox.add_employee("boss")
    async with serve(sandbox) as wecom_url, target() as hook:
        settings = {"workspaces": {WITH_WECOM: {"wecom": sandbox.settings(wecom_url)}}}
        async with running(stack, folder, workers=2, bridges=2, settings=settings) as system:
            yield partial(Shop, system, hook)
    await sandbox.close()
