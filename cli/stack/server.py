"""What the three servers have in common."""

from abc import ABC, abstractmethod
from pathlib import Path

from cli.stack.process import ChildProcess
from cli.stack.programs import Programs
from genjin.durations import SECOND

PROBE_TIMEOUT = 5 * SECOND


class Server(ABC):
    """Keeps its ports and its data in `directory` from one start to the next."""

    def __init__(self, directory: Path, programs: Programs) -> None:
        self.directory = directory
        self.log_file = directory / "server.log"
        self._programs = programs
        self._process: ChildProcess | None = None

    @property
    def pid(self) -> int | None:
        """The id of its process, or None if it is not running."""
        return self._process.pid if self._process else None

    def start(self) -> None:
        """Return once the server answers. A running server is left as it is."""
        self.launch()
        self.wait_until_ready()

    def launch(self) -> None:
        if self.pid is None:
            self.kill()
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._process = self._prepare()
            self._process.start()

    def wait_until_ready(self) -> None:
        assert self._process, "launch() comes first"
        try:
            self._process.wait_until(self._answers, ports=self._ports())
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        if self._process:
            self._process.stop()

    def kill(self) -> None:
        if self._process:
            self._process.kill()

    @abstractmethod
    def _prepare(self) -> ChildProcess:
        """Set up what the server needs, and return its process, not yet started."""

    @abstractmethod
    def _ports(self) -> list[int]:
        """The ports that its clients use."""

    @abstractmethod
    def _answers(self) -> bool:
        """Whether it serves its own protocol. An open port is not enough."""
