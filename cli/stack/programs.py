"""The servers' executables: from PATH, else from conda-forge into the user's cache."""

import os
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from cli.stack import fetch
from genjin.errors import GenjinError


@dataclass(frozen=True)
class Package:
    command: str
    name: str
    version: str
    oldest_version: str

    @property
    def spec(self) -> str:
        # conda-forge does not build every release for every platform.
        if (sys.platform, platform.machine()) == ("linux", "x86_64"):
            return f"{self.name}=={self.version}"
        return f"{self.name}>={self.oldest_version}"


TEMPORAL = Package("temporal", "temporalio-cli", "1.7.0", oldest_version="1.7")
MONGOD = Package("mongod", "mongodb", "8.3.7", oldest_version="7")
RABBITMQ_SERVER = Package("rabbitmq-server", "rabbitmq-server", "4.2.5", oldest_version="4")


class Programs:
    """Paths of the executables. Each is fetched, if need be, only when it is asked for."""

    @property
    def temporal(self) -> Path:
        return locate(TEMPORAL)

    @property
    def mongod(self) -> Path:
        return locate(MONGOD)

    @property
    def rabbitmq_server(self) -> Path:
        return locate(RABBITMQ_SERVER)


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "genjin"


def locate(package: Package) -> Path:
    if on_path := shutil.which(package.command):
        return Path(on_path).absolute()
    prefix = cache_dir() / "programs" / f"{package.name}-{package.version}"
    if not fetch.is_installed(prefix):
        _fetch(package, prefix)
    return prefix / "bin" / package.command


def _fetch(package: Package, prefix: Path) -> None:
    # -P keeps a `cli` folder in the user's project from being imported instead of this one.
    command = [sys.executable, "-P", "-m", fetch.__name__, package.spec, str(prefix), str(cache_dir())]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if not fetch.is_installed(prefix):
        cause = result.stdout.strip() or f"exit status {result.returncode}"
        raise GenjinError(
            f"`{package.command}` is not on PATH, and fetching {package.spec} from conda-forge failed: {cause}\n"
            f"Check the network and the space in {cache_dir()}, or install `{package.command}` yourself."
        )
