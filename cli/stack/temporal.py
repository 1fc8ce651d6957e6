"""Temporal's development server, on SQLite."""

import os
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from cli.stack.ports import LOOPBACK, Ports
from cli.stack.process import ChildProcess
from cli.stack.programs import Programs
from cli.stack.server import PROBE_TIMEOUT, Server
from genjin.durations import SECOND


class Temporal(Server):
    def __init__(self, directory: Path, programs: Programs, ports: Ports) -> None:
        super().__init__(directory, programs)
        self.port = ports.take(7233)
        self.ui_port = ports.take(8233)
        self.http_port = ports.take()
        self.metrics_port = ports.take()
        self.address = f"{LOOPBACK}:{self.port}"
        self.ui_url = f"http://{LOOPBACK}:{self.ui_port}"

    def _prepare(self) -> ChildProcess:
        command: list[str | Path] = [
            self._programs.temporal,
            "server",
            "start-dev",
            "--disable-config-env",
            "--disable-config-file",
            f"--ip={LOOPBACK}",
            f"--port={self.port}",
            f"--ui-port={self.ui_port}",
            f"--http-port={self.http_port}",
            f"--metrics-port={self.metrics_port}",
            # Relative, because the name becomes part of a URI, where `?`, `#` and `%` mean something else.
            "--db-filename=temporal.db",
            "--sqlite-pragma=journal_mode=WAL",
            "--sqlite-pragma=synchronous=FULL",
            # Cache the search attributes, as a production server does, and do not read them on every request.
            "--dynamic-config-value=system.forceSearchAttributesCacheRefreshOnRead=false",
        ]
        # At Go's default the server spends much of its time collecting garbage.
        env = {"GOGC": "400", **os.environ}
        return ChildProcess("Temporal", command, log_file=self.log_file, env=env, cwd=self.directory)

    def _ports(self) -> list[int]:
        return [self.port, self.ui_port, self.http_port]

    def _answers(self) -> bool:
        # Only a server with its namespace and its history shard loaded can say that a workflow is missing.
        missing_workflow = _get(self.http_port, "/api/v1/namespaces/default/workflows/genjin-readiness-probe")
        return b"workflow not found" in missing_workflow and bool(_get(self.ui_port, "/"))


def _get(port: int, path: str) -> bytes:
    with closing(HTTPConnection(LOOPBACK, port, timeout=PROBE_TIMEOUT / SECOND)) as connection:
        try:
            connection.request("GET", path)
            return connection.getresponse().read()
        except HTTPException:
            return b""
