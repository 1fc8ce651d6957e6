"""The baselines as contenders, each started on empty servers and removed with all that it left."""

import importlib.util
import json
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Container, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager, contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from temporalio.client import Client

from benchmarks import postgres
from benchmarks.baselines import on_n8n
from benchmarks.baselines.calls import SETUP_VARIABLE, Setup
from benchmarks.baselines.front import READY
from benchmarks.contenders import Contender, OnTemporal, empty_temporal
from benchmarks.programs import ROOT
from benchmarks.sink import Sink, serving
from cli.stack.process import ChildProcess
from cli.stack.servers import Stack

TEXTBOOK, DBOS, N8N = "textbook", "dbos", "n8n"

_DBOS_RUNS = "SELECT created_at, completed_at, status = 'SUCCESS' FROM dbos.workflow_status"


class _OnPostgres(Contender):
    def watch(self, server: postgres.Postgres, connection: Any, runs: str) -> None:
        """`runs` is a query for when each run was stored and ended, in milliseconds, and whether it succeeded."""
        self._connection, self._runs = connection, runs
        self._watched["PostgreSQL"] = server.process

    async def _value(self, expression: str, since: float) -> int:
        query = f"SELECT {expression} FROM ({self._runs}) AS runs (stored, ended, succeeded) WHERE stored >= %s"
        return int((await (await self._connection.execute(query, [int(since * 1000)])).fetchone())[0])

    async def completed(self, since: float) -> int:
        return await self._value("count(*) FILTER (WHERE succeeded)", since)

    async def last_completion(self, since: float, but: Container[str] = ()) -> float:
        return await self._value("max(ended)", since) / 1000

    async def kept(self, since: float) -> int:
        return await self._value("count(*)", since)


def _is_ready(process: ChildProcess) -> bool:
    return READY in process.log_file.read_text()


@contextmanager
def _baseline(setup: Setup, folder: Path, commands: dict[str, list[str]]) -> Iterator[dict[str, ChildProcess]]:
    env = os.environ | {SETUP_VARIABLE: json.dumps(asdict(setup))}
    processes = {
        name: ChildProcess(name, [sys.executable, "-m", *command], log_file=folder / f"{n}.log", env=env, cwd=ROOT)
        for n, (name, command) in enumerate(commands.items())
    }
    try:
        for process in processes.values():
            process.start()
        for process in processes.values():
            process.wait_until(partial(_is_ready, process))
        yield processes
    finally:
        for process in processes.values():
            process.kill()


def _setup(stack: Stack, sink: Sink, store: str) -> Setup:
    queue = f"baseline-{secrets.token_hex(4)}"
    return Setup(store=store, amqp_url=stack.amqp_url, queue=queue, port=stack.ports.take(), sink_url=sink.url)


@asynccontextmanager
async def textbook(stack: Stack, folder: Path) -> AsyncIterator[Contender]:
    module = "benchmarks.baselines.textbook"
    async with serving() as sink:
        setup = _setup(stack, sink, stack.temporal_address)
        commands = {"worker": [module, "worker"], "bridge/front": [module, "front"]}
        with empty_temporal(stack), _baseline(setup, folder, commands) as processes:
            contender = OnTemporal(stack, sink, setup.port, setup.queue, processes)
            contender.watch(stack, await Client.connect(stack.temporal_address))
            async with contender.connected():
                yield contender


@asynccontextmanager
async def _on_postgres(
    stack: Stack, runs: str, running: Callable[[Setup], AbstractContextManager[dict[str, ChildProcess]]]
) -> AsyncIterator[Contender]:
    import psycopg  # comes with dbos, which is optional

    programs = postgres.find_programs()
    assert programs
    with tempfile.TemporaryDirectory() as data:
        server = postgres.Postgres(programs, Path(data), stack.ports.take())
        try:
            server.start()
            async with serving() as sink, await psycopg.AsyncConnection.connect(server.url, autocommit=True) as client:
                setup = _setup(stack, sink, server.url)
                with running(setup) as processes:
                    contender = _OnPostgres(stack, sink, setup.port, setup.queue, processes)
                    contender.watch(server, client, runs)
                    async with contender.connected():
                        yield contender
        finally:
            server.process.stop()


def dbos(stack: Stack, folder: Path) -> AbstractAsyncContextManager[Contender]:
    commands = {"worker": ["benchmarks.baselines.on_dbos"]}
    return _on_postgres(stack, _DBOS_RUNS, partial(_baseline, folder=folder, commands=commands))


def n8n(stack: Stack, folder: Path) -> AbstractAsyncContextManager[Contender]:
    return _on_postgres(stack, on_n8n.RUNS, partial(on_n8n.running, folder=folder, broker_port=stack.ports.take()))


def what_is_lacking(name: str) -> str | None:
    """Why this contender cannot run on this machine, if it cannot."""
    if name not in (DBOS, N8N):
        return None
    if importlib.util.find_spec("dbos") is None:
        return "the benchmark's libraries are not installed: .venv/bin/pip install -c constraints.txt -e '.[bench]'"
    if postgres.find_programs() is None:
        return "PostgreSQL's initdb is not on PATH or in `pg_config --bindir`"
    if name == N8N and shutil.which("n8n") is None:
        return "`n8n` is not on PATH"
    return None


BASELINES: dict[str, Callable[[Stack, Path], AbstractAsyncContextManager[Contender]]] = {
    TEXTBOOK: textbook,
    DBOS: dbos,
    N8N: n8n,
}
