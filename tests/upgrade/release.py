"""Release 0.1.0, taken from git and installed in an environment of its own."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

from cli.stack.process import ChildProcess
from tests.support.system import free_port
from tests.support.waiting import eventually

COMMIT = "0cec7ad"
ROOT = Path(__file__).parents[2]
FORMAT_1 = Path(__file__).with_name("format_1.json")


def install(folder):
    """Returns its Python. To save the time of installing, name an earlier one in `RELEASED_PYTHON`."""
    if earlier := os.environ.get("RELEASED_PYTHON"):
        return Path(earlier)
    python = folder / ".venv" / "bin" / "python"
    for command in (
        ["git", "-C", ROOT, "archive", "--output", folder / "release.tar", COMMIT],
        ["tar", "-xf", "release.tar"],
        [sys.executable, "-m", "venv", ".venv"],
        [python, "-m", "pip", "install", "--quiet", "--no-compile", "-c", "constraints.txt", "."],
    ):
        subprocess.run(command, cwd=folder, check=True)
    return python


def event(kind, customer, employee="li", **fields):
    return {"type": kind, "data": {"customerId": customer, "employeeId": employee}, **fields}


class Release:
    """Runs the release on the settings and servers of a test's system, and drives it through its own API."""

    def __init__(self, python, system):
        self._genjin, self.system, self.port = [python, "-m", "cli"], system, free_port()

    def _process(self, name, *arguments):
        folder, env = self.system.folder, self.system.env
        return ChildProcess(name, [*self._genjin, *arguments], log_file=folder / f"{name}.log", env=env, cwd=folder)

    async def start(self):
        system = self.system
        system.bridge_urls = [f"http://127.0.0.1:{self.port}"]
        system.workers.append(self._process("released-worker", "worker"))
        system.bridges.append(self._process("released-bridge", "bridge", "--port", str(self.port)))
        await system.start(*system.workers, *system.bridges)
        command = [*self._genjin, "token", "--right", "manage_automation"]
        token = await asyncio.to_thread(subprocess.check_output, command, cwd=system.folder, env=system.env, text=True)
        self._headers = {"Authorization": f"Bearer {token.strip()}"}

    async def api(self, method, path, body=None):
        url = f"{self.system.bridge_url}/v1/{path}"
        answer = await self.system.http.request(method, url, json=body, headers=self._headers)
        assert answer.is_success, answer.text
        return answer.json()

    async def publish(self, flows):
        await self.api("POST", "flows", {"files": {f"{name}.yaml": text for name, text in flows.items()}})

    async def send(self, *events):
        await self.api("POST", "events", events)

    async def until(self, instance, **expected):
        async def reached():
            shown = await self.api("GET", f"instances/{instance}")
            assert {name: shown[name] for name in expected} == expected, shown
            return shown

        return await eventually(reached, timeout=60)
