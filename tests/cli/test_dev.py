"""`genjin dev` and `genjin demo`, as processes with servers of their own."""

import asyncio
import json
import os
import signal
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import psutil
import pytest

from cli.dev.changes import Changes
from cli.dev.session import DevSession
from cli.stack.process import ChildProcess
from cli.stack.servers import Stack
from genjin.errors import GenjinError
from tests.cli.running import genjin
from tests.support.waiting import eventually

FLOW = """
trigger: {on: friend.added, instanceKey: [employeeId, customerId], reenter: afterEnd}
void: [{on: friend.removed}]
steps:
  - {id: welcome, action: sendWelcome, with: {text: welcome}}
  - {id: wait, delay: 15s}
  - {id: followUp, action: sendText, with: {text: old wording}}
"""


class Dev(ChildProcess):
    def __init__(self, folder):
        super().__init__("dev", [sys.executable, "-m", "cli", "dev"], log_file=folder / "dev.log", cwd=folder)
        self.addresses = folder / ".genjin" / "dev.json"

    async def ready(self):
        self.start()
        await asyncio.to_thread(self.wait_until, self.addresses.exists)
        return json.loads(self.addresses.read_text())

    async def says(self, text):
        await eventually(lambda: text in self.log_file.read_text())

    async def stops_cleanly_on(self, number):
        children = psutil.Process(self.pid).children(recursive=True)
        os.kill(self.pid, number)
        await eventually(lambda: not self.running, timeout=90)
        assert self._process.returncode == 0
        await eventually(lambda: not any(map(_is_alive, children)))
        assert not self.addresses.exists()
        assert "Traceback" not in self.log_file.read_text()


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def flow_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "flows" / "hello.yaml").parent.mkdir()
    file.write_text(FLOW)
    return file


@pytest.fixture
def dev(tmp_path, flow_file):
    yield (dev := Dev(tmp_path))
    dev.kill()


async def sandbox(control, **arguments):
    url = json.loads(Path(".genjin/dev-settings.json").read_text())["workspaces"]["default"]["wecom"]["base_url"]  # noqa: ASYNC240
    async with httpx.AsyncClient(trust_env=False) as http:
        return (await http.post(f"{url}/sandbox/{control}", json=arguments)).json()


async def reaches(customer, **expected):
    async def listed():
        found = (await asyncio.to_thread(genjin, "list", "--customer", customer, "--json")).json
        assert found and found[0].items() >= expected.items(), found
        return True

    await eventually(listed, timeout=60)


async def texts(customer):
    return [message["text"] for message in await sandbox("received", to=customer)]


async def test_a_waiting_customer_keeps_their_wording_through_edits_and_a_restart(dev, flow_file):
    addresses = await dev.ready()
    servers = {"temporal_address", "temporal_ui_url", "mongo_url", "amqp_url"}
    assert addresses.keys() == {"bridge_url", "console_url", "token", *servers}
    async with httpx.AsyncClient(trust_env=False, follow_redirects=True) as browser:
        assert (await browser.get(addresses["console_url"])).url.path == "/w/default/"
    assert dev.addresses.stat().st_mode & 0o777 == 0o600
    assert "already using" in genjin("dev", status=1).err
    assert dev.addresses.exists()

    flow_file.write_text(FLOW.replace("15s", "soon"))
    await dev.says("What was live stays live")
    await sandbox("add_customer", employee="li", customer="early")
    await reaches("early", step="wait", version=1)
    flow_file.write_text(FLOW.replace("old wording", "new wording").replace("15s", "1ms"))
    await dev.says("Published hello version 2")
    assert await texts("early") == ["welcome"]
    await dev.stops_cleanly_on(signal.SIGTERM)

    await dev.ready()
    await sandbox("add_customer", employee="li", customer="late")
    await reaches("early", status="completed", version=1)
    await reaches("late", status="completed", version=2)
    assert await texts("early") == ["welcome", "old wording"]
    assert await texts("late") == ["welcome", "new wording"]
    assert len(await sandbox("tasks")) == 2


async def test_ctrl_c_during_start_up_leaves_nothing_running(dev, tmp_path):
    dev.start()
    await eventually((tmp_path / ".genjin" / "rabbit" / "server.log").exists)
    await dev.stops_cleanly_on(signal.SIGINT)


class AlwaysReady(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()


def test_dev_is_not_ready_while_another_process_holds_the_bridges_port(flow_file, tmp_path, monkeypatch):
    # Ports other than the usual ones, which someone else on this machine may be using.
    monkeypatch.setattr("cli.dev.session.Stack", partial(Stack, usual_ports=False))
    session = DevSession(tmp_path)
    monkeypatch.setattr(session.stack, "start", lambda: None)
    # With no servers the worker is never ready, and the bridge's port is what this test is about.
    del session._engine[1:]
    with HTTPServer(("127.0.0.1", session.bridge_port), AlwaysReady) as other:
        threading.Thread(target=other.serve_forever).start()
        try:
            with pytest.raises(GenjinError, match=f"another process has its port {session.bridge_port}"), session:
                pass
        finally:
            other.shutdown()


def test_dev_refuses_to_mix_with_another_deployment(flow_file, monkeypatch):
    monkeypatch.setenv("GENJIN_MONGO_URL", "mongodb://production")
    assert "GENJIN_MONGO_URL is set" in genjin("dev", status=1).err
    assert not Path(".genjin").exists()


def test_dev_needs_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "genjin init" in genjin("dev", status=1).err


def test_a_file_is_read_only_once_it_has_stopped_changing(flow_file):
    changes = Changes(lambda: [flow_file])
    flow_file.write_text(FLOW[:50])
    assert changes.settled() == []
    flow_file.write_text(FLOW + "# saved")
    assert [changes.settled() for _ in range(3)] == [[], [flow_file], []]


@pytest.mark.timeout(400)
async def test_the_demo_plays_both_jobs_whatever_the_environment_says(tmp_path):
    demo = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "cli", "demo"),
        cwd=tmp_path,
        env=os.environ | {"GENJIN_MONGO_URL": "not an address"},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
    )
    told = (await demo.communicate())[0].decode()
    assert demo.returncode == 0
    for line in ("sendText confirmed", "voided: friend.removed", "deal.won", "http_503", '"type":"orderSynced"'):
        assert line in told
    assert "One task for 5 customers" in told and "A new task for the other 4" in told
    assert not list(tmp_path.iterdir())
