"""Loopback ports for the servers."""

import random
import socket
import sys

from genjin.errors import GenjinError

LOOPBACK = "127.0.0.1"

# These are below the range of outgoing connections, one of which could take a server's port while it is down.
_SPARE_PORTS = range(20000, 32768)


class Ports:
    """Hands out free ports, each once."""

    def __init__(self, *, usual: bool) -> None:
        self._usual = usual
        self._taken: set[int] = set()

    def take(self, usual: int | None = None) -> int:
        preferred = [usual] if usual and self._usual else []
        for port in preferred + random.SystemRandom().sample(_SPARE_PORTS, 100):
            if port not in self._taken and is_free(port):
                self._taken.add(port)
                return port
        raise GenjinError(f"Found no free port on {LOOPBACK} between {_SPARE_PORTS[0]} and {_SPARE_PORTS[-1]}.")


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        # Connections left by the last run do not make a port busy. On BSD the option would hide a listener too.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform == "linux")
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True
