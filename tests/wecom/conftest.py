from contextlib import asynccontextmanager

import pytest

from cli.sandbox import gateway
from cli.sandbox.app import Sandbox
from cli.sandbox.company import Rules
from tests.support.serving import serve
from tests.support.system import running
from tests.wecom.play import GATEWAY_SECRET, Play


@asynccontextmanager
async def served(sandbox):
    async with serve(sandbox) as sandbox.url:
        yield sandbox
    await sandbox.close()


@pytest.fixture(scope="package")
async def sandbox():
    async with served(Sandbox()) as sandbox:
        yield sandbox


@pytest.fixture(scope="package")
async def desk():
    """The company of the workspace `desk`, which has no flows and hands a conversation over almost at once."""
    async with served(Sandbox(corp_id="wwdesk")) as sandbox:
        yield sandbox


@pytest.fixture(scope="package")
async def system(stack, sandbox, desk, tmp_path_factory):
    app = sandbox.settings(sandbox.url) | {"timeout": "2s", "hand_over_after": "1h", "search_for": "1s"}
    workspaces = {
        "default": {
            "wecom": app,
            "robots": {"default": "robot-key", "busy": "busy-key"},
            "gateway": {
                "url": f"{sandbox.url}/gateway",
                "token": gateway.TOKEN,
                "callback_secret": GATEWAY_SECRET,
                "accounts": {"li": "device-1"},
            },
        },
        "desk": {"wecom": desk.settings(desk.url) | {"hand_over_after": "300ms", "remind_after": "500ms"}},
        "locked": {"wecom": app | {"secret": "a-wrong-secret"}},
    }
    async with running(stack, tmp_path_factory.mktemp("wecom"), settings={"workspaces": workspaces}) as system:
        sandbox.configure(callback_url=f"{system.bridge_url}/wecom/default")
        desk.configure(callback_url=f"{system.bridge_url}/wecom/desk")
        yield system
        assert "Traceback" not in system.logs(), system.logs()
        secrets = [app["secret"], "a-wrong-secret", "robot-key", gateway.TOKEN, GATEWAY_SECRET]
        secrets += [*sandbox.company.table("tokens"), *sandbox.company.table("welcome_codes")]
        assert [secret for secret in secrets if secret in system.logs()] == []


@pytest.fixture
def play(system, sandbox):
    yield Play(system, sandbox)
    sandbox.clear_faults()
    sandbox.company.change_rules(**vars(Rules()))
