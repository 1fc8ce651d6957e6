"""Runs one action as the worker would, with no workflow around it."""

import asyncio
import json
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
from genjin.crm.jobs import job_of, job_trigger
from genjin.crm.messages import parse_message
from genjin.errors import PermanentError
from genjin.events import Event
from tests.crm.schemas import ASSUMED

WS = "65f000000000000000000001"
OTHER_WS = "65f000000000000000000002"


def own_database(mongo_url):
    return urlsplit(mongo_url)._replace(path=f"/crm_{uuid.uuid4().hex}").geturl()


class Bench:
    """Its methods take and give the assumed names, whatever the schema."""

    def __init__(self, services, schema=ASSUMED):
        self.services, self.schema = services, schema

    def collection(self, name):
        return self.services.get(CrmDatabase).collection(self.schema.collection(name))

    async def insert(self, collection, workspace=WS, **fields):
        document = self.schema.stored(collection, {"_wsId": ObjectId(workspace), **fields})
        return (await self.collection(collection).insert_one(document)).inserted_id

    async def update(self, collection, document_id, **fields):
        change = {"$set": self.schema.stored(collection, fields)}
        await self.collection(collection).update_one({"_id": ObjectId(document_id)}, change)

    async def find(self, collection, **fields):
        found = await self.collection(collection).find(self.schema.stored(collection, fields)).to_list()
        return self.schema.unstored(collection, found)

    async def read(self, collection, document_id):
        return next(iter(await self.find(collection, _id=ObjectId(document_id))), None)

    def _bucket(self):
        return AsyncGridFSBucket(self.services.get(Mongo).database, self.schema.collection("fs"))

    async def attachment(self, name, content, workspace=WS, **fields):
        """Written by the driver's own GridFS, as the CRM would."""
        file_id = await self._bucket().upload_from_stream(name, content)
        ready = {"name": name, "contentType": "text/plain", "status": "ready", "fileId": file_id}
        return str(await self.insert("attaches", workspace, **ready | fields))

    async def content(self, attach_id):
        stream = await self._bucket().open_download_stream((await self.read("attaches", attach_id))["fileId"])
        return await stream.read()

    def call(self, name, *, message=None, key=None, workspace=WS, **more):
        """For the job of a message, or else for a step of a flow."""
        trigger = Event(id="1", type="friend.added", time=0, data={})
        if message:
            body, keys = json.dumps(self.schema.message(message)).encode(), self.services.settings.crm.message_keys
            trigger = job_trigger(parse_message(body, default_id="1", now=0, zone_of=lambda _: UTC, keys=keys), body, 0)
        key, instance = key or uuid.uuid4().hex, f"{workspace}:{name}:1"
        return Call(services=self.services, workspace=workspace, instance=instance, key=key, trigger=trigger, **more)

    async def outcome(self, action, given, *, in_flow=False, **options):
        name = action.contract.name
        call = self.call(name, message=None if in_flow else {"type": name, "data": given}, **options)
        arguments = action.contract.read(given if in_flow else job_of(call.trigger).arguments, {})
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
async def bench_with(schema=ASSUMED, **settings):
    usual = {"secret_key": "a secret for tests only", "http": {"allow": ["127.0.0.1/32"]}}
    crm = schema.settings | settings.get("crm", {})
    async with Services(Settings(**usual | settings | {"crm": crm})) as services:
        yield Bench(services, schema)


@asynccontextmanager
async def raw_server(respond, tls=None):
    """For replies that a proper server would not send."""
    handlers = set()

    async def handle(reader, writer):
        handlers.add(asyncio.current_task())
        try:
            await reader.readuntil(b"\r\n\r\n")
            await respond(writer)
        except ConnectionError, asyncio.CancelledError:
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
