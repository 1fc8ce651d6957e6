import json

import pytest

from cli.sandbox.app import Sandbox
from tests.support.serving import serve
from tests.support.system import running
from tests.support.targets import target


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
    workspace = {"connections": {"hook": {"base_url": hook.url}}, "wecom": sandbox.settings(sandbox.url)}
    settings = {"workspaces": {"default": workspace}}
    async with running(stack, tmp_path_factory.mktemp("insight"), workers=2, bridges=2, settings=settings) as system:
        sandbox.configure(callback_url=f"{system.bridge_url}/wecom/default")
        yield system
        assert "Traceback" not in system.logs(), system.logs()


@pytest.fixture(scope="package")
def api(system):
    async def call(method, path, *, bridge=1, status=200, token=None, content=None, **params):
        url, headers = f"{system.bridge_urls[bridge]}/v1/{path}", system.headers(**token or {})
        answer = await system.http.request(method, url, params=params, content=content, headers=headers)
        assert answer.status_code == status, answer.text
        return answer.json()

    return call


@pytest.fixture(scope="package")
def genjin(system):
    async def run(*arguments):
        code, out, err = await system.genjin(*arguments)
        assert code == 0, err
        return json.loads(out) if "--json" in arguments else out

    return run
