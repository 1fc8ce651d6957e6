"""The three servers together."""

from contextlib import ExitStack
from pathlib import Path
from typing import Self

from cli.stack.locking import file_lock
from cli.stack.mongo import Mongo
from cli.stack.ports import Ports
from cli.stack.programs import Programs
from cli.stack.rabbit import Rabbit
from cli.stack.temporal import Temporal
from genjin.errors import GenjinError


class Stack:
    """Temporal, MongoDB and RabbitMQ on loopback, with their data and logs in `data_dir`.

    Entering starts all three, unless `autostart` is false. Leaving stops those that are running.
    """

    def __init__(self, data_dir: Path, *, usual_ports: bool = True, autostart: bool = True) -> None:
        self.data_dir = data_dir.absolute()
        self.programs = Programs()
        self.ports = Ports(usual=usual_ports)
        self.temporal = Temporal(self.data_dir / "temporal", self.programs, self.ports)
        self.mongo = Mongo(self.data_dir / "mongo", self.programs, self.ports)
        self.rabbit = Rabbit(self.data_dir / "rabbit", self.programs, self.ports)
        self.temporal_address = self.temporal.address
        self.temporal_ui_url = self.temporal.ui_url
        self.mongo_url = self.mongo.url
        self.amqp_url = self.rabbit.url
        self._servers = (self.temporal, self.mongo, self.rabbit)
        self._autostart = autostart
        self._cleanup = ExitStack()

    def start(self) -> None:
        """Start, side by side, the servers that are not running, and return once all answer."""
        for server in self._servers:
            server.launch()
        for server in self._servers:
            server.wait_until_ready()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self._claim_data_dir(cleanup)
            for server in self._servers:
                cleanup.callback(server.stop)
            if self._autostart:
                self.start()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._cleanup.close()

    def _claim_data_dir(self, cleanup: ExitStack) -> None:
        try:
            self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            cleanup.enter_context(file_lock(self.data_dir / "stack.lock", wait=False))
        except BlockingIOError:
            raise GenjinError(f"Another dev stack is already using {self.data_dir}. Stop it first.") from None
        except OSError as error:
            raise GenjinError(f"Cannot keep the dev stack's data in {self.data_dir}: {error.strerror}.") from error
