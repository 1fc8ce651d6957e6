"""One deployment whose documents the tests damage, so its logs may hold tracebacks."""

import pytest

from cli.sandbox.app import Sandbox
from tests.support.serving import serve
from tests.support.system import running
from tests.support.targets import target

PLUGIN = """
import asyncio
from genjin import ActionCall, action

@action
async def hang() -> None:
    while True:
        try:
            await asyncio.sleep(3600)
        except asyncio.CancelledError:
            pass

@action(customer_message=True)
async def sms(call: ActionCall, text: str, transactional: bool = False) -> dict:
    return {"to": call.trigger["customerId"]}
"""


@pytest.fixture(scope="package")
async def hook():
    async with target() as hook:
        yield hook


@pytest.fixture(scope="package")
async def sandbox():
    sandbox = Sandbox()
    async with serve(sandbox) as sandbox.url:
        yield sandbox
    await sandbox.close()


@pytest.fixture(scope="package")
async def system(stack, hook, sandbox, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    (folder / "own_actions.py").write_text(PLUGIN)
    (info := folder / "own_actions-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: own-actions\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[genjin.actions]\nhang = own_actions:hang\nsms = own_actions:sms\n")
    workspace = {
        "connections": {"hook": {"base_url": hook.url}},
        "wecom": sandbox.settings(sandbox.url),
        "message_cap": {"count": 2, "per": "1d"},
    }
    settings, env = {"workspaces": {"default": workspace}}, {"PYTHONPATH": str(folder)}
    async with running(stack, folder, settings=settings, env=env) as system:
        sandbox.configure(callback_url=f"{system.bridge_url}/wecom/default")
        yield system
