"""A standalone MongoDB server."""

import os
from pathlib import Path
from typing import Any

from pymongo import MongoClient
from pymongo.errors import PyMongoError

from cli.stack.ports import LOOPBACK, Ports
from cli.stack.process import ChildProcess
from cli.stack.programs import Programs
from cli.stack.server import Server
from genjin.durations import SECOND


class Mongo(Server):
    def __init__(self, directory: Path, programs: Programs, ports: Ports) -> None:
        super().__init__(directory, programs)
        self.port = ports.take(27017)
        self.url = f"mongodb://{LOOPBACK}:{self.port}"

    def _prepare(self) -> ChildProcess:
        command: list[str | Path] = [
            self._programs.mongod,
            f"--dbpath={self.directory}",
            f"--bind_ip={LOOPBACK}",
            f"--port={self.port}",
            "--nounixsocket",
            "--quiet",
            # The default is half of the machine's memory.
            "--wiredTigerCacheSizeGB=0.5",
            "--setParameter=diagnosticDataCollectionEnabled=false",
        ]
        # MongoDB 8 refuses to start on Linux 6.19 or later if its allocator has the kernel's restartable sequences.
        # This gives them to glibc instead. Of two values for one tunable, the last counts.
        tunables = ":".join(filter(None, [os.environ.get("GLIBC_TUNABLES"), "glibc.pthread.rseq=1"]))
        return ChildProcess("MongoDB", command, log_file=self.log_file, env={**os.environ, "GLIBC_TUNABLES": tunables})

    def _ports(self) -> list[int]:
        return [self.port]

    def _answers(self) -> bool:
        try:
            with MongoClient[dict[str, Any]](self.url, timeoutMS=SECOND) as client:
                return bool(client.admin.command("hello")["isWritablePrimary"])
        except PyMongoError:
            return False
