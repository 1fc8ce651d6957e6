"""The processes that `genjin dev` and `genjin demo` run for one project folder."""

import json
import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Self
from urllib.parse import quote

from adapters.api_tokens import ApiTokens, Right
from adapters.console_settings import USUAL_PORT
from adapters.mongo.console_sessions import Person
from adapters.services import Services
from adapters.settings import load_settings
from cli.dev.folder import DevFolder, write_private
from cli.output import note
from cli.project import run_with_services
from cli.sandbox.company import CORP_ID, app_settings
from cli.stack.ports import LOOPBACK
from cli.stack.process import ChildProcess
from cli.stack.server import PROBE_TIMEOUT
from cli.stack.servers import Stack
from console.links import sign_in_link
from genjin.crm.messages import DEFAULT_WORKSPACE
from genjin.durations import DAY, SECOND
from genjin.errors import InvalidInput
from genjin.jsondata import JsonObject, digest

_OTHER_SERVERS = ("GENJIN_MONGO_URL", "GENJIN_AMQP_URL", "GENJIN_TEMPORAL_ADDRESS", "GENJIN_TEMPORAL_NAMESPACE")


@dataclass(frozen=True)
class _Program:
    """One of genjin's own processes, which is ready once `probe` is answered on its port."""

    process: ChildProcess
    port: int
    probe: str

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    def answers(self) -> bool:
        connection = HTTPConnection(LOOPBACK, self.port, timeout=PROBE_TIMEOUT / SECOND)
        try:
            connection.request("GET", self.probe)
            return connection.getresponse().status == 200
        except HTTPException:
            return False
        finally:
            connection.close()


class DevSession:
    """Entering returns once everything answers. Leaving, or failing to enter, stops whatever was started."""

    def __init__(self, project: Path, *, workspace: str = DEFAULT_WORKSPACE, servers_only: bool = False) -> None:
        # Environment variables override the dev stack's settings, so its worker would take another deployment's work.
        if stray := [name for name in os.environ if name.upper() in _OTHER_SERVERS]:
            raise InvalidInput(f"{stray[0]} is set, and the dev stack has servers of its own: unset it")
        self.project, self.workspace = project, workspace
        self.settings = load_settings(project)
        self.folder = DevFolder(project)
        self.stack = Stack(self.folder.path, autostart=False)
        self.bridge_port, worker_port = self.stack.ports.take(8080), self.stack.ports.take()
        self.bridge_url = f"http://{LOOPBACK}:{self.bridge_port}"
        self.console_port = self.stack.ports.take(USUAL_PORT)
        self.console_url = f"http://{LOOPBACK}:{self.console_port}"
        self._sandboxes: dict[str, _Program] = {}
        self._engine: list[_Program] = []
        if not servers_only:
            self._engine = [
                self._program("bridge", ["cli", "bridge", "--port"], self.bridge_port, "/readyz"),
                self._program("worker", ["cli", "worker", "--metrics-port"], worker_port, "/readyz"),
                self._program("console", ["cli", "console", "--port"], self.console_port, "/healthz"),
            ]
        self._cleanup = ExitStack()

    @property
    def sandbox_urls(self) -> dict[str, str]:
        return {workspace: sandbox.url for workspace, sandbox in self._sandboxes.items()}

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            cleanup.enter_context(self.stack)
            self.folder.remove_addresses()
            cleanup.callback(self.folder.remove_addresses)
            cleanup.callback(self._stop_programs)
            cleanup.callback(self.folder.addresses_file.unlink, missing_ok=True)
            (self.folder.path / ".gitignore").write_text("*\n")
            note("Starting Temporal, MongoDB and RabbitMQ...")
            self.stack.start()
            self._supply_settings()
            self._start_programs()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._cleanup.close()

    def console_link(self) -> str:
        """Signs in once, with every right in every workspace."""
        person = Person(name="dev", rights=(Right.MANAGE_AUTOMATION,))
        return run_with_services(
            lambda services: sign_in_link(services, self.console_url, person, lifetime_ms=DAY), self.settings
        )

    def announce(self) -> JsonObject:
        """Write `dev.json`, which tells scripts that the stack is ready."""
        tokens = Services(self.settings).get(ApiTokens)
        addresses = {
            "bridge_url": self.bridge_url,
            "console_url": self.console_link(),
            "temporal_address": self.stack.temporal_address,
            "temporal_ui_url": self.stack.temporal_ui_url,
            "mongo_url": self.stack.mongo_url,
            "amqp_url": self.stack.amqp_url,
            "token": tokens.mint(workspace=self.workspace, subject="dev", rights=Right, lifetime_ms=365 * DAY),
        }
        write_private(self.folder.addresses_file, json.dumps(addresses, indent=2))
        return addresses

    def reload_settings(self) -> None:
        """Restart genjin's own processes. With invalid settings, raise and leave them as they are."""
        self._supply_settings()
        for program in self._engine:
            program.process.stop()
        self._start_programs()

    def restart_stopped(self) -> None:
        """Start again what has died, and raise if it does not come up."""
        servers = {"Temporal": self.stack.temporal, "MongoDB": self.stack.mongo, "RabbitMQ": self.stack.rabbit}
        dead = {name: server.log_file for name, server in servers.items() if server.pid is None}
        dead |= {each.process.name: each.process.log_file for each in self._programs() if not each.process.running}
        for name, log_file in dead.items():
            note(f"{name} stopped (see {log_file}). Starting it again.")
        if dead:
            self.stack.start()
            self._start_programs()

    def _supply_settings(self) -> None:
        written = load_settings(self.project)
        names = dict.fromkeys([self.workspace, *written.workspaces])
        sandboxed = [name for name in names if written.workspace(name).wecom is None]
        for name in self._sandboxes.keys() - sandboxed:
            self._sandboxes.pop(name).process.stop()
        for name in sandboxed:
            self._sandboxes[name] = self._sandboxes.get(name) or self._sandbox(name)
        supplied = {
            "mongo_url": self.stack.mongo_url,
            "amqp_url": self.stack.amqp_url,
            "temporal_address": self.stack.temporal_address,
            "temporal_namespace": "default",
            "secret_key": self.folder.secret_key(),
            "console": {"url": self.console_url, "temporal_ui_url": self.stack.temporal_ui_url},
            "workspaces": {name: {"wecom": _app(name, url)} for name, url in self.sandbox_urls.items()},
        }
        self.settings = load_settings(self.project, supplied)
        write_private(self.folder.settings_file, json.dumps(supplied, indent=2))

    def _sandbox(self, workspace: str) -> _Program:
        escaped = quote(workspace, safe="")
        arguments = [
            "cli.sandbox",
            "--auto-tap",
            f"--corp-id={_corp(workspace)}",
            f"--state={self.folder.path / f'sandbox-{escaped}.jsonl'}",
            f"--callback-url={self.bridge_url}/wecom/{escaped}",
            "--port",
        ]
        return self._program(f"sandbox-{escaped}", arguments, self.stack.ports.take(8090), "/sandbox/settings")

    def _program(self, name: str, arguments: list[str], port: int, probe: str) -> _Program:
        # -P keeps a `cli` or `workers` folder in the user's project from being imported instead of genjin's.
        command = [sys.executable, "-P", "-m", *arguments, str(port)]
        # An API key or a certificate meant for another Temporal would not work with this one.
        env = {variable: value for variable, value in os.environ.items() if not variable.startswith("TEMPORAL_")}
        process = ChildProcess(name, command, log_file=self.folder.path / f"{name}.log", env=env, cwd=self.project)
        return _Program(process, port, probe)

    def _programs(self) -> list[_Program]:
        return [*self._engine, *self._sandboxes.values()]

    def _start_programs(self) -> None:
        # A timer that fell due meanwhile calls WeCom at once, so the sandboxes come first.
        for group in (list(self._sandboxes.values()), self._engine):
            for program in group:
                program.process.start()
            for program in group:
                program.process.wait_until(program.answers, ports=[program.port])

    def _stop_programs(self) -> None:
        with ExitStack() as stopping:
            for program in reversed(self._programs()):
                stopping.callback(program.process.stop)


def _app(workspace: str, url: str) -> JsonObject:
    """The sandbox reports first replies, as WeCom does for acquisition links."""
    return app_settings(url, _corp(workspace)) | {"acquisition_links": True, "login_url": url}


def _corp(workspace: str) -> str:
    """Access tokens are cached by company, and each sandbox knows only its own."""
    return CORP_ID if workspace == DEFAULT_WORKSPACE else CORP_ID + digest(workspace, length=8)
