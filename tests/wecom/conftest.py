import pytest

from cli.sandbox.app import Sandbox
from tests.support.serving import serve
from tests.support.system import running


@pytest.fixture(scope="package")
async def sandbox():
    sandbox = Sandbox()
    async with serve(sandbox) as sandbox.url:
        yield sandbox
    await sandbox.close()


@pytest.fixture(scope="package")
async def system(stack, sandbox, tmp_path_factory):
    settings = {"workspaces": {"default": {"wecom": sandbox.settings(sandbox.url)}}}
    async with running(stack, tmp_path_factory.mktemp("wecom"), settings=settings) as system:
        sandbox.configure(callback_url=f"{system.bridge_url}/wecom/default")
        yield system
        assert "Traceback" not in system.logs(), system.logs()
