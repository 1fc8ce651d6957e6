"""A PostgreSQL server on loopback, for the DBOS and n8n baselines."""

import os
import pwd
import shutil
import subprocess
import sys
from pathlib import Path

from cli.stack.ports import LOOPBACK
from cli.stack.process import ChildProcess

_AS_USER = (
    "import os, sys; os.setgroups([]); os.setgid(int(sys.argv[2])); os.setuid(int(sys.argv[1]));"
    "os.execv(sys.argv[3], sys.argv[3:])"
)


def find_programs() -> Path | None:
    initdb = shutil.which("initdb")
    if not initdb and shutil.which("pg_config"):
        initdb = shutil.which("initdb", path=subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
    return Path(initdb).resolve().parent if initdb else None


class Postgres:
    """`folder` is empty, and its parents are open to every user."""

    def __init__(self, programs: Path, folder: Path, port: int) -> None:
        self.url = f"postgresql://bench@{LOOPBACK}:{port}/postgres"
        self._programs, self._folder, self._port = programs, folder, port
        self._prefix: list[str] = []
        # PostgreSQL refuses to run as root.
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self._prefix = [sys.executable, "-c", _AS_USER, str(nobody.pw_uid), str(nobody.pw_gid)]
        settings = ("fsync=on", "synchronous_commit=on", f"listen_addresses={LOOPBACK}", "unix_socket_directories=")
        command = self._command("postgres", f"--port={port}", *(f"--{setting}" for setting in settings))
        self.process = ChildProcess("PostgreSQL", command, log_file=folder / "server.log", cwd=folder)

    def start(self) -> None:
        initdb = self._command("initdb", "--username=bench", "--auth=trust", "--encoding=UTF8", "--no-locale")
        subprocess.run(initdb, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)
        self.process.start()
        ready = [str(self._programs / "pg_isready"), "-q", "-h", LOOPBACK, "-p", str(self._port), "-U", "bench"]
        self.process.wait_until(lambda: subprocess.call(ready) == 0)

    def _command(self, program: str, *arguments: str) -> list[str]:
        return [*self._prefix, str(self._programs / program), "-D", str(self._folder / "data"), *arguments]
