"""A child process with a log file, which does not outlive its parent."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from adapters.clock import monotonic_ms
from cli.stack.ports import is_free
from genjin.durations import MINUTE, SECOND, format_duration
from genjin.errors import GenjinError

# `read` returns when the parent's end of the pipe closes, however the parent died.
_WATCHDOG = 'read _; kill -s KILL -- "-$0"'
_TAIL_BYTES = 3000
_POLL_INTERVAL = 100


class ChildProcess:
    """Runs `command` in a process group of its own, appending its output to `log_file`. It can be started again."""

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        *,
        log_file: Path,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        self.name = name
        self.log_file = log_file
        self._command = command
        self._env = env
        self._cwd = cwd
        self._log_start = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process and self.running else None

    def start(self) -> None:
        if self.running:
            return
        self.kill()  # A run that crashed may have left children behind.
        try:
            self.log_file.parent.mkdir(parents=True, exist_ok=True)
            with self.log_file.open("ab") as log:
                self._log_start = log.tell()
                self._process = subprocess.Popen(
                    self._command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=self._env,
                    cwd=self._cwd,
                    start_new_session=True,
                )
        except OSError as error:
            raise GenjinError(f"Cannot start {self.name}: {error}") from error
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, str(self._process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def wait_until(self, ready: Callable[[], bool], *, ports: Collection[int] = (), timeout: int = 2 * MINUTE) -> None:
        """Poll `ready`, for which an OSError means "not yet". Fail as soon as the process exits.

        `ready` is asked only once this process listens on `ports`, since another could have taken one and answer there.
        """
        deadline = monotonic_ms() + timeout
        while self.running:
            with suppress(OSError):
                if self._listens_on(ports) and ready() and self.running:
                    return
            if monotonic_ms() > deadline:
                raise self.failure(f"did not answer within {format_duration(timeout)}")
            time.sleep(_POLL_INTERVAL / SECOND)
        taken = [port for port in ports if not is_free(port)]
        raise self.failure(
            "exited while starting" + (f", and another process has its port {taken[0]}" if taken else "")
        )

    def _listens_on(self, ports: Collection[int]) -> bool:
        """Its descendants count too, since a program on PATH may be a script that starts the real one."""
        import psutil  # type: ignore[import-untyped]  # Every command loads this module, and few start a process.

        missing = set(ports)
        with suppress(psutil.Error):
            if missing and self._process:
                child = psutil.Process(self._process.pid)
                for process in (child, *child.children(recursive=True)):
                    connections = process.net_connections("tcp")
                    missing -= {each.laddr.port for each in connections if each.status == psutil.CONN_LISTEN}
        return not missing

    def failure(self, what_happened: str) -> GenjinError:
        """An error that quotes the end of this run's log."""
        with self.log_file.open("rb") as log:
            log.seek(max(self._log_start, self.log_file.stat().st_size - _TAIL_BYTES))
            tail = log.read().decode(errors="replace").strip()
        return GenjinError(f"{self.name} {what_happened}. The end of {self.log_file}:\n{tail}")

    def stop(self, *, grace: int = 20 * SECOND) -> None:
        """Send SIGTERM, and SIGKILL if the process still runs after `grace`."""
        try:
            if self._process:
                self._process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(grace / SECOND)
        finally:
            self.kill()

    def kill(self) -> None:
        """SIGKILL the process and the rest of its group."""
        if self._watchdog:
            self._watchdog.kill()
            self._watchdog.communicate()
            self._watchdog = None
        if self._process:
            # macOS answers EPERM for a group of zombies.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None
