"""The servers' executables: from PATH, else from conda-forge into the user's cache."""

import asyncio
import os
import platform
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from cli.stack.locking import file_lock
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
    try:
        _ensure_installed(package, prefix)
    except Exception as error:  # rattler's errors share no base class
        raise GenjinError(
            f"`{package.command}` is not on PATH, and fetching {package.spec} from conda-forge failed: {error}\n"
            f"Check the network and the space in {cache_dir()}, or install `{package.command}` yourself."
        ) from error
    return prefix / "bin" / package.command


def _ensure_installed(package: Package, prefix: Path) -> None:
    # A conda prefix has its own path written into its files, so it cannot be built aside and renamed into place.
    complete = prefix / ".complete"
    if complete.exists():
        return
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with file_lock(prefix.parent / ".lock", wait=True):
        if complete.exists():
            return
        if prefix.exists():
            shutil.rmtree(prefix)
        Console(stderr=True).print(f"Fetching {package.spec} from conda-forge into {prefix}", markup=False)
        # The caller's thread may already be running an event loop.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, _install(package, prefix)).result()
        complete.touch()


async def _install(package: Package, prefix: Path) -> None:
    import rattler  # large, and needed once

    records = await rattler.solve(
        ["conda-forge"],
        [package.spec],
        gateway=rattler.Gateway(cache_dir=cache_dir() / "repodata", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache_dir() / "packages", show_progress=True)
