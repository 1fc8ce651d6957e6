"""What the parts of the story use: the running stack, and ways to wait for it and to hold it to the plot."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx

from adapters.services import Services
from engine.operations.enroll import enroll
from engine.reports.instances import InstanceDetail, show_instance
from genjin.crm.messages import DEFAULT_WORKSPACE
from genjin.errors import GenjinError, NotFound
from genjin.jsondata import JsonObject, to_text

PATIENCE_S = 90
ACTOR = "cli:demo"


class StoryFailed(GenjinError):
    pass


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise StoryFailed(f"the demo went wrong: {what} should be {to_text(expected)}, but was {to_text(found)}")


async def wait_for(what: str, has_happened: Callable[[], Awaitable[bool]]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_S):
            while not await has_happened():  # noqa: ASYNC110 (it happens in another process)
                await asyncio.sleep(0.5)
            return
    raise StoryFailed(f"the demo went wrong: after {PATIENCE_S} s, it is still waiting for {what}")


@dataclass(frozen=True, kw_only=True)
class Stage:
    services: Services
    http: httpx.AsyncClient
    bridge_url: str
    sandbox_url: str
    token: str

    async def wecom(self, control: str, **arguments: object) -> Any:
        answer = await self.http.post(f"{self.sandbox_url}/sandbox/{control}", json=arguments)
        expect(f"the sandbox's answer to {control}", answer.status_code, 200)
        return answer.json()

    async def callback(self, control: str, **arguments: object) -> None:
        expect(f"the bridge's answer to the callback of {control}", await self.wecom(control, **arguments), 200)

    async def post_event(self, kind: str, data: JsonObject) -> None:
        headers = {"Authorization": f"Bearer {self.token}"}
        answer = await self.http.post(
            f"{self.bridge_url}/v1/events", json={"type": kind, "data": data}, headers=headers
        )
        expect(f"the API's answer to {kind}", answer.status_code, 202)

    async def enrol(self, flow: str, pairs: Iterable[tuple[str, str]]) -> None:
        """Each pair is an employee and a customer."""
        rows = "employeeId,customerId\n" + "".join(f"{employee},{customer}\n" for employee, customer in pairs)
        await enroll(self.services, DEFAULT_WORKSPACE, flow, rows.encode(), by=ACTOR, file="members.csv")

    async def until(self, instance: str, reached: Callable[[InstanceDetail], bool] = lambda _: False) -> InstanceDetail:
        """What `genjin show` gives, once the instance has reached that point or has ended."""
        state = "not started"
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_S):
                while True:
                    with suppress(NotFound):
                        shown = await show_instance(self.services, DEFAULT_WORKSPACE, instance)
                        if shown.status != "running" or reached(shown):
                            return shown
                        state = f"at {shown.step}"
                    await asyncio.sleep(0.1)
        raise StoryFailed(f"the demo went wrong: after {PATIENCE_S} s, {instance} is still {state}")
