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
    async with running(stack, tmp_path_factory.mktemp("engine"), settings=settings) as system:
        yield system
        assert "Traceback" not in system.logs(), system.logs()
