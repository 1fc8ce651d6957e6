"""A single RabbitMQ node, with an Erlang port mapper (epmd) of its own."""

import os
import socket
from contextlib import suppress
from pathlib import Path

from cli.stack.ports import LOOPBACK, Ports
from cli.stack.process import ChildProcess
from cli.stack.programs import Programs
from cli.stack.server import PROBE_TIMEOUT, Server
from genjin.durations import SECOND
from genjin.errors import GenjinError

_AMQP_HEADER = b"AMQP\x00\x00\x09\x01"
_AMQP_METHOD_FRAME = b"\x01"
_EPMD_NAMES_REQUEST = b"\x00\x01n"


class Rabbit(Server):
    def __init__(self, directory: Path, programs: Programs, ports: Ports) -> None:
        super().__init__(directory, programs)
        self.port = ports.take(5672)
        self.url = f"amqp://guest:guest@{LOOPBACK}:{self.port}/"
        self._distribution_port = ports.take()
        self._epmd_port = ports.take()
        self._epmd: ChildProcess | None = None

    def stop(self) -> None:
        try:
            if self._process and self._process.running:
                # Erlang drops a SIGTERM that arrives early in its boot.
                with suppress(GenjinError):
                    self._process.wait_until(self._answers, ports=self._ports(), timeout=10 * SECOND)
            super().stop()
        finally:
            self.kill()

    def kill(self) -> None:
        super().kill()
        if self._epmd:
            self._epmd.kill()

    def _prepare(self) -> ChildProcess:
        program = self._programs.rabbitmq_server
        (self.directory / "enabled_plugins").write_text("[].\n")
        (self.directory / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = {LOOPBACK}:{self.port}\ndistribution.listener.interface = {LOOPBACK}\n"
        )
        env = self._environment(program)
        # The epmd that Erlang would start detaches, and outlives the node.
        self._epmd = ChildProcess("epmd", ["epmd"], log_file=self.directory / "epmd.log", env=env, cwd=self.directory)
        self._epmd.start()
        self._epmd.wait_until(lambda: bool(_first_byte(self._epmd_port, _EPMD_NAMES_REQUEST)), ports=[self._epmd_port])
        return ChildProcess("RabbitMQ", [program], log_file=self.log_file, env=env, cwd=self.directory)

    def _environment(self, program: Path) -> dict[str, str]:
        # Settings meant for another broker on this machine must not move this one's data or ports.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("RABBITMQ_", "ERL_"))}
        return inherited | {
            "PATH": os.pathsep.join([str(program.parent), *os.get_exec_path()]),
            "HOME": str(self.directory),
            "ERL_EPMD_ADDRESS": LOOPBACK,
            "ERL_EPMD_PORT": str(self._epmd_port),
            # These also reach the short-lived Erlang nodes that RabbitMQ runs while it boots.
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "ERL_CRASH_DUMP_SECONDS": "0",
            "RABBITMQ_NODENAME": "genjin@localhost",
            "RABBITMQ_DIST_PORT": str(self._distribution_port),
            "RABBITMQ_CONF_ENV_FILE": str(self.directory / "rabbitmq-env.conf"),
            "RABBITMQ_CONFIG_FILE": str(self.directory / "rabbitmq.conf"),
            "RABBITMQ_CONFIG_FILES": str(self.directory / "conf.d"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(self.directory / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.directory / "enabled_plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.directory / "data"),
            "RABBITMQ_LOG_BASE": str(self.directory),
            "RABBITMQ_LOGS": "-",
            # With this the start script becomes the Erlang VM instead of its parent, so `pid` is the broker's.
            "RABBITMQ_ALLOW_INPUT": "true",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-noinput",
            # The broker shares its cores with everything else.
            "RABBITMQ_SCHEDULER_BUSY_WAIT_THRESHOLD": "none",
            "RABBITMQ_SCHEDULER_BIND_TYPE": "u",
        }

    def _ports(self) -> list[int]:
        return [self.port]

    def _answers(self) -> bool:
        return _first_byte(self.port, _AMQP_HEADER) == _AMQP_METHOD_FRAME


def _first_byte(port: int, request: bytes) -> bytes:
    with socket.create_connection((LOOPBACK, port), timeout=PROBE_TIMEOUT / SECOND) as connection:
        connection.sendall(request)
        return connection.recv(1)
