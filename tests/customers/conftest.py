import itertools
import json
import secrets
from urllib.parse import urlsplit

import pytest

from adapters.mongo.indexes import make_indexes
from adapters.services import Services
from adapters.settings import Settings
from cli.sandbox.app import Sandbox
from tests.support.serving import serve
from tests.support.system import running

ALIASES = {"aliases": ["unionId", "phone", "shopUserId"]}

_shops = (f"shop{number}" for number in itertools.count())


@pytest.fixture(scope="package")
async def sandbox():
    sandbox = Sandbox()
    async with serve(sandbox) as sandbox.url:
        yield sandbox
    await sandbox.close()


@pytest.fixture(scope="package")
async def system(stack, sandbox, tmp_path_factory):
    default = {"wecom": sandbox.settings(sandbox.url), "message_cap": {"count": 100, "per": "1d"}} | ALIASES
    settings = {"workspaces": {"default": default} | {f"shop{number}": ALIASES for number in range(40)}}
    async with running(stack, tmp_path_factory.mktemp("customers"), settings=settings) as system:
        sandbox.configure(callback_url=f"{system.bridge_url}/wecom/default")
        yield system
        assert "Traceback" not in system.logs(), system.logs()


@pytest.fixture
def shop():
    """A workspace of the running system that has aliases, no WeCom, and no other test's customers."""
    return next(_shops)


@pytest.fixture(scope="package")
def api(system):
    async def call(method, path, *, workspace="default", status=200, rights=None, json=None, content=None, **params):
        url, headers = f"{system.bridge_url}/v1/{path}", system.headers(workspace, rights)
        answer = await system.http.request(method, url, params=params, json=json, content=content, headers=headers)
        assert answer.status_code == status, answer.text
        return answer.json() if "json" in answer.headers["content-type"] else answer.content

    return call


@pytest.fixture(scope="package")
def genjin(system):
    async def run(*arguments, status=0):
        code, out, err = await system.genjin(*arguments)
        assert code == status, out + err
        return json.loads(out) if "--json" in arguments else out + err

    return run


@pytest.fixture
async def company():
    """A WeCom that calls nobody back."""
    company = Sandbox()
    async with serve(company) as company.url:
        yield company
    await company.close()


@pytest.fixture(scope="package")
async def _idle_database(mongo_url):
    url = urlsplit(mongo_url)._replace(path=f"/idle{secrets.token_hex(4)}").geturl()
    values = {"mongo_url": url, "secret_key": secrets.token_hex(32)}
    async with Services(Settings(**values)) as services:
        await make_indexes(services)
    return values


@pytest.fixture
async def idle(_idle_database, company):
    """Services on a database that no worker touches. `idle.workspace` is this test's own, and has `company`."""
    workspace = f"w{secrets.token_hex(4)}"
    workspaces = {workspace: {"wecom": company.settings(company.url)} | ALIASES}
    async with Services(Settings(**_idle_database, workspaces=workspaces)) as services:
        services.workspace = workspace
        yield services
