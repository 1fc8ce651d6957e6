"""Servers that are set up otherwise than the shared ones. Each stands in for the stack in `running`."""

import asyncio
import contextlib
from contextlib import asynccontextmanager
from types import SimpleNamespace

from pymongo import AsyncMongoClient

from cli.stack.mongo import Mongo
from cli.stack.ports import Ports
from cli.stack.temporal import Temporal


def like(stack, **changed):
    names = ("programs", "temporal", "mongo", "rabbit", "temporal_address", "mongo_url", "amqp_url")
    return SimpleNamespace(**{name: getattr(stack, name) for name in names} | changed)


class _Member(Mongo):
    def _prepare(self):
        process = super()._prepare()
        process._command = [*process._command, "--replSet=main", "--oplogSize=256"]
        return process

    def _answers(self):
        return True


@asynccontextmanager
async def replica_set(stack, folder, *, named):
    ports = Ports(usual=False)
    members = [_Member(folder / f"member{n}", stack.programs, ports) for n in range(3)]
    hosts = [f"127.0.0.1:{member.port}" for member in members]
    try:
        await asyncio.gather(*(asyncio.to_thread(member.start) for member in members))
        async with AsyncMongoClient(members[0].url, directConnection=True) as client:
            listed = [{"_id": n, "host": host} for n, host in enumerate(hosts)]
            config = {"_id": "main", "members": listed, "settings": {"electionTimeoutMillis": 5000}}
            await client.admin.command("replSetInitiate", config)
        url = f"mongodb://{','.join(hosts)}/" + ("?replicaSet=main" if named else "")
        async with AsyncMongoClient(url, w=3) as client:
            await client.ready.probe.insert_one({})
        yield like(stack, mongo_url=url, members=members)
    finally:
        for member in members:
            member.kill()


@asynccontextmanager
async def own_mongo(stack, folder):
    server = Mongo(folder / "mongo", stack.programs, Ports(usual=False))
    try:
        await asyncio.to_thread(server.start)
        yield like(stack, mongo=server, mongo_url=server.url)
    finally:
        server.kill()


@asynccontextmanager
async def own_temporal(stack, folder, **dynamic_config):
    class Configured(Temporal):
        def _prepare(self):
            process = super()._prepare()
            process._command = [
                *process._command,
                *(f"--dynamic-config-value={k}={v}" for k, v in dynamic_config.items()),
            ]
            return process

    server = Configured(folder / "temporal", stack.programs, Ports(usual=False))
    try:
        await asyncio.to_thread(server.start)
        yield like(stack, temporal=server, temporal_address=server.address)
    finally:
        server.kill()


class Proxy:
    """Forwards TCP to a server on loopback, and can stop forwarding on the connections that are open."""

    def __init__(self, port):
        self._port, self._silenced, self._writers, self._tasks = port, set(), [], set()

    def go_silent(self):
        self._silenced |= set(self._writers)

    async def serve(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        up_reader, up_writer = await asyncio.open_connection("127.0.0.1", self._port)
        self._writers += [writer, up_writer]
        await asyncio.gather(self._pipe(reader, up_writer), self._pipe(up_reader, writer))

    async def _pipe(self, reader, writer):
        with contextlib.suppress(OSError):
            while chunk := await reader.read(65536):
                if writer not in self._silenced:
                    writer.write(chunk)
        if writer not in self._silenced:
            writer.transport.abort()

    async def close(self):
        for writer in self._writers:
            writer.transport.abort()
        await asyncio.gather(*self._tasks, return_exceptions=True)


@asynccontextmanager
async def mongo_behind_a_proxy(stack, folder):
    proxy = Proxy(stack.mongo.port)
    server = await asyncio.start_server(proxy.serve, "127.0.0.1", 0)
    try:
        yield like(stack, mongo_url=f"mongodb://127.0.0.1:{server.sockets[0].getsockname()[1]}", proxy=proxy)
    finally:
        server.close()
        await proxy.close()
