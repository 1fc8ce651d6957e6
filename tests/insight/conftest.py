import json

import pytest

from tests.support.system import running
from tests.support.targets import target


@pytest.fixture(scope="package")
async def hook():
    async with target() as hook:
        yield hook


@pytest.fixture(scope="package")
async def system(stack, hook, tmp_path_factory):
    settings = {"workspaces": {"default": {"connections": {"hook": {"base_url": hook.url}}}}}
    async with running(stack, tmp_path_factory.mktemp("insight"), workers=2, bridges=2, settings=settings) as system:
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
