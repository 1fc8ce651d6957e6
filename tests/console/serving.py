import itertools
import re
from contextlib import asynccontextmanager

import httpx

from adapters.mongo.console_sessions import Person
from adapters.mongo.filters import LetterFilter
from cli.sandbox.app import Sandbox
from console.addresses import workspace_address
from console.links import sign_in_link
from engine.operations.dead_letters import list_dead_letters
from engine.operations.jobs import accept_message
from genjin.jsondata import to_bytes
from tests.support.serving import serve
from tests.support.system import free_port, running
from tests.support.waiting import eventually

USERS = {"boss": ["manage_automation"], "Viewer": ["read"]}


class Console:
    def __init__(self, system, sandbox, url):
        self.system, self.services, self.sandbox, self.base_url = system, system.services, sandbox, url
        self._numbers = itertools.count()

    def new_workspace(self):
        return f"team{next(self._numbers)}"

    def url(self, workspace, path="/", **query):
        return self.base_url + workspace_address(workspace, path, **query)

    async def link(self, workspace, rights=("manage_automation",), name="tester", lifetime_ms=60_000):
        person = Person(name=name, only_workspace=workspace, rights=rights)
        return await sign_in_link(self.services, self.base_url, person, lifetime_ms=lifetime_ms)

    async def dead_letter(self, workspace):
        """A queue message of no known type. Returns the letter's id."""
        await accept_message(self.services, to_bytes({"type": "requestUri", "data": {"wsId": workspace}}), None)
        return (await list_dead_letters(self.services, workspace, LetterFilter())).items[-1].id

    @asynccontextmanager
    async def client(self, workspace, rights=("manage_automation",), name="tester", language="en"):
        options = {"follow_redirects": True, "trust_env": False, "timeout": 30}
        async with httpx.AsyncClient(base_url=self.url(workspace), **options) as client:
            client.headers["Accept-Language"] = language
            first_page = await client.get(await self.link(workspace, rights, name))
            client.headers["X-CSRF-Token"] = re.search('"csrf-token" content="(.+?)"', first_page.text)[1]
            yield client


@asynccontextmanager
async def running_console(stack, folder):
    bridge_port, port = free_port(), free_port()
    url = f"http://127.0.0.1:{port}"
    sandbox = Sandbox(callback_url=f"http://127.0.0.1:{bridge_port}/wecom/default")
    for employee in ("boss", "viewer", "zhang"):
        sandbox.add_employee(employee, name=employee)
    async with serve(sandbox) as wecom_url:
        wecom = sandbox.settings(wecom_url) | {"login_url": wecom_url}
        settings = {
            "console": {"url": url, "temporal_ui_url": stack.temporal_ui_url},
            "workspaces": {"default": {"wecom": wecom, "console_users": USERS}},
        }
        async with running(stack, folder, ports=[bridge_port], settings=settings) as system:
            process = system.process("console", "console", "--port", str(port))
            process.start()

            async def answers():
                if not process.running:
                    raise process.failure("stopped")
                return "console.listening" in process.log_file.read_text()

            try:
                await eventually(answers, timeout=90)
                yield Console(system, sandbox, url)
            finally:
                process.kill()
    await sandbox.close()
