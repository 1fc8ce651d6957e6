import pytest

from cli.sandbox.app import Sandbox
from tests.production.collector import Collector
from tests.production.planted import SETTINGS_SECRET, mongo_url_with_password
from tests.support.serving import serve
from tests.support.system import free_port, running
from tests.support.targets import target


def pytest_terminal_summary(terminalreporter):
    if any("promtool" in str(report.longrepr) for report in terminalreporter.stats.get("skipped", ())):
        terminalreporter.write_line("promtool is not on PATH, so the alert rules were not run.", yellow=True)


@pytest.fixture(scope="package")
async def hook():
    async with target() as hook:
        yield hook


@pytest.fixture(scope="package")
async def collector():
    async with target() as receiver:
        yield Collector(receiver)


@pytest.fixture(scope="package")
async def sandbox():
    sandbox = Sandbox(auto_tap=True)
    async with serve(sandbox) as sandbox.url:
        yield sandbox
    await sandbox.close()


@pytest.fixture(scope="package")
async def system(stack, hook, sandbox, collector, tmp_path_factory):
    """With tracing and the worker's metrics on, and a secret in every setting that can hold one."""
    guarded = {"base_url": f"{hook.url}/{SETTINGS_SECRET}?key={SETTINGS_SECRET}", "headers": {"X-Key": SETTINGS_SECRET}}
    guarded["rotation_grace"] = "100ms"
    workspace = {
        "wecom": sandbox.settings(sandbox.url),
        "robots": {"sales": SETTINGS_SECRET},
        "connections": {"hook": {"base_url": hook.url}, "guarded": guarded},
    }
    port = free_port()
    async with running(
        stack,
        tmp_path_factory.mktemp("production"),
        settings={"mongo_url": mongo_url_with_password(stack), "workspaces": {"default": workspace}},
        env={"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "100"},
        worker_arguments=("--metrics-port", str(port)),
    ) as system:
        system.worker_url = f"http://127.0.0.1:{port}"
        sandbox.configure(callback_url=f"{system.bridge_url}/wecom/default")
        yield system
