"""The project in the current folder: its settings, and its servers."""

import asyncio
import getpass
from collections.abc import Awaitable, Callable
from pathlib import Path

from adapters.services import Services
from adapters.settings import Settings, load_settings
from cli.dev.folder import DevFolder


def project_settings(folder: Path | None = None) -> Settings:
    """Read `genjin.toml`. A dev stack that runs in the folder overrides it, and `GENJIN_*` variables override both."""
    folder = folder or Path.cwd()
    return load_settings(folder, DevFolder(folder).supplied_settings())


def run_with_services[ResultT](
    job: Callable[[Services], Awaitable[ResultT]], settings: Settings | None = None, *, connect: bool = True
) -> ResultT:
    """Run `job` with the project's clients, and close them. `connect` first sets the clock by MongoDB's."""

    from adapters.mongo.connection import Mongo  # Slow to import, and some commands use no server.

    async def run() -> ResultT:
        async with Services(settings or project_settings()) as services:
            if connect:
                await services.get(Mongo).connect()
            return await job(services)

    return asyncio.run(run())


def operator() -> str:
    """The name of the person who runs the command, for the audit."""
    try:
        return f"cli:{getpass.getuser()}"
    except KeyError, OSError:
        return "cli"  # a container's user often has no name
