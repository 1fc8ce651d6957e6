"""Runs one action as the worker would, with no workflow around it."""

import asyncio
import uuid
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest
from bson import ObjectId
from gridfs import AsyncGridFSBucket

from activities.action import Call
from adapters.crm.database import CrmDatabase
from adapters.mongo.connection import Mongo
from adapters.services import Services
from adapters.settings import Settings
from genjin.errors import PermanentError
from genjin.events import Event

WS = "65f000000000000000000001"
OTHER_WS = "65f000000000000000000002"


def own_database(mongo_url):
    return urlsplit(mongo_url)._replace(path=f"/crm_{uuid.uuid4().hex}").geturl()


class Bench:
    def __init__(self, services):
        self.services = services

    def collection(self, name):
        return self.services.get(CrmDatabase).collection(name)

    async def insert(self, collection, workspace=WS, **fields):
        inserted = await self.collection(collection).insert_one({"_wsId": ObjectId(workspace), **fields})
        return inserted.inserted_id

    async def read(self, collection, document_id):
        return await self.collection(collection).find_one({"_id": ObjectId(document_id)})

    async def attachment(self, name, content, workspace=WS, **fields):
        """Written by the driver's own GridFS, as the CRM would."""
        file_id = await AsyncGridFSBucket(self.services.get(Mongo).database).upload_from_stream(name, content)
        ready = {"name": name, "contentType": "text/plain", "status": "ready", "fileId": file_id}
        return str(await self.insert("attaches", workspace, **ready | fields))

    async def content(self, attach_id):
        attachment = await self.read("attaches", attach_id)
        stream = await AsyncGridFSBucket(self.services.get(Mongo).database).open_download_stream(attachment["fileId"])
        return await stream.read()

    def call(self, name, *, key=None, workspace=WS, trigger="genjin.job", **more):
        return Call(
            services=self.services,
            workspace=workspace,
            instance=f"{workspace}:{name}:1",
            key=key or uuid.uuid4().hex,
            trigger=Event(id="1", type=trigger, time=0, data={}),
            **more,
        )

    async def outcome(self, action, given, **options):
        call = self.call(action.contract.name, **options)
        arguments = action.contract.read(given, {})
        assert action.repeatable(arguments, call)
        return await action.prepare(arguments, call) or await action.perform(arguments, call)

    async def run(self, action, given, **options):
        return (await self.outcome(action, given, **options)).result

    async def error(self, action, given, kind=PermanentError, **options):
        with pytest.raises(kind) as raised:
            await self.outcome(action, given, **options)
        return raised.value


class Board:
    """A group of requisitions with two stages, and a group for the important ones."""

    @classmethod
    async def create(cls, crm, workspace=WS):
        board = cls()
        board.crm, board.workspace = crm, workspace
        board.first, board.last, board.move_stage = ObjectId(), ObjectId(), ObjectId()
        board.group = await crm.insert("groups", workspace, stages=[{"_id": board.first}, {"_id": board.last}])
        board.move_group = await crm.insert("groups", workspace, stages=[board.move_stage])
        return board

    async def add(self, days=31, workspace=None, **fields):
        due = {"groupId": self.group, "stageId": self.last, "stageEnteredAt": datetime.now(UTC) - timedelta(days=days)}
        return await self.crm.insert("requisitions", workspace or self.workspace, **due | fields)


@asynccontextmanager
async def bench_with(**settings):
    usual = {"secret_key": "a secret for tests only", "http": {"allow": ["127.0.0.1/32"]}}
    async with Services(Settings(**usual | settings)) as services:
        yield Bench(services)


@asynccontextmanager
async def raw_server(respond, tls=None):
    """For replies that a proper server would not send."""
    handlers = set()

    async def handle(reader, writer):
        handlers.add(asyncio.current_task())
        try:
            await reader.readuntil(b"\r\n\r\n")
            await respond(writer)
        except (ConnectionError, asyncio.CancelledError):
            pass
        finally:
            writer.close()

    async with await asyncio.start_server(handle, "127.0.0.1", 0, ssl=tls) as server:
        try:
            yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            for handler in handlers:
                handler.cancel()
            await asyncio.gather(*handlers)
