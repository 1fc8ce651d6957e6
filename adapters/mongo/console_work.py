"""Long work that someone began in the console. It is stored so that any console can show how far it has got."""

import secrets
import zlib
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field
from pymongo import IndexModel

from adapters.clock import now_ms
from adapters.mongo.connection import STORED_FORMAT, Document, Mongo
from adapters.mongo.stored import Stored
from adapters.services import Service, Services
from genjin import limits
from genjin.durations import DAY, SECOND
from genjin.errors import NotFound, TooLarge
from genjin.jsondata import JsonObject, from_text, to_text

_KEPT_FOR = DAY
_SILENT_FOR_AT_MOST = 30 * SECOND
# MongoDB's documents hold 16 MiB.
_LARGEST_STORED_FILE = 14 * limits.MIB


class Work(Stored):
    id: str = Field(alias="_id")
    kind: str
    by: str
    began_at: int
    seen_at: int
    """When the console that does it last said so."""
    about: dict[str, str] = Field(default_factory=dict)
    done: int = 0
    total: int = 0
    result_json: str | None = Field(default=None, alias="result")
    error: str | None = None

    @property
    def result(self) -> JsonObject:
        result: JsonObject = from_text(self.result_json or "{}")
        return result

    @property
    def state(self) -> Literal["running", "done", "failed", "interrupted"]:
        if self.error is not None:
            return "failed"
        if self.result_json is not None:
            return "done"
        return "running" if now_ms() - self.seen_at < _SILENT_FOR_AT_MOST else "interrupted"


class ConsoleWork(Service):
    INDEXES = (IndexModel(["workspace", "beganAt"]), IndexModel(["dropAt"], expireAfterSeconds=0))

    def __init__(self, services: Services) -> None:
        self.collection = services.get(Mongo).own("console_work")

    async def add(self, workspace: str, kind: str, *, by: str, about: dict[str, str], file: bytes | None) -> str:
        work_id, now = secrets.token_hex(12), now_ms()
        document = Work(id=work_id, kind=kind, by=by, about=about, began_at=now, seen_at=now).to_document()
        if file is not None:
            document["file"] = zlib.compress(file, 1)
            if len(document["file"]) > _LARGEST_STORED_FILE:
                raise TooLarge(f"the file is over the limit of {limits.describe_size(_LARGEST_STORED_FILE)}")
        drop_at = datetime.fromtimestamp((now + _KEPT_FOR) / SECOND, UTC)
        await self.collection.insert_one(
            document | {"format": STORED_FORMAT, "workspace": workspace, "dropAt": drop_at}
        )
        return work_id

    async def report(self, work_id: str, done: int, total: int) -> None:
        await self._set(work_id, {"done": done, "total": total})

    async def finish(self, work_id: str, result: JsonObject) -> None:
        await self._set(work_id, {"result": to_text(result)})

    async def fail(self, work_id: str, error: str) -> None:
        await self._set(work_id, {"error": error})

    async def get(self, workspace: str, work_id: str) -> Work:
        if found := await self.collection.find_one({"_id": work_id, "workspace": workspace}, {"file": False}):
            return Work.model_validate(found)
        raise NotFound("this work is not known: it is kept for one day")

    async def latest(self, workspace: str, kinds: list[str], *, limit: int) -> list[Work]:
        query, order = {"workspace": workspace, "kind": {"$in": kinds}}, [("beganAt", -1)]
        found = await self.collection.find(query, {"file": False}, sort=order, limit=limit).to_list()
        return [Work.model_validate(document) for document in found]

    async def take_file(self, workspace: str, work_id: str) -> bytes | None:
        """Only the first caller gets it."""
        query = {"_id": work_id, "workspace": workspace, "file": {"$exists": True}}
        found = await self.collection.find_one_and_update(query, {"$unset": {"file": ""}})
        return zlib.decompress(found["file"]) if found else None

    async def _set(self, work_id: str, values: Document) -> None:
        await self.collection.update_one({"_id": work_id}, {"$set": values | {"seenAt": now_ms()}})
