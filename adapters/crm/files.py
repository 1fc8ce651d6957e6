"""GridFS, a few chunks at a time. The driver's own streams buffer up to 48 MB of each file."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime

from bson import ObjectId

from adapters.crm.database import CrmDatabase
from adapters.services import Service, Services
from genjin.errors import PermanentError
from genjin.limits import KIB

_CHUNK_BYTES = 255 * KIB
_CHUNKS_AT_ONCE = 3


class Files(Service):
    def __init__(self, services: Services) -> None:
        self._crm = services.get(CrmDatabase)
        self._files = self._crm.collection(f"{self._crm.names.files}.files")
        self._chunks = self._crm.collection(f"{self._crm.names.files}.chunks")

    async def size(self, file_id: object) -> int | None:
        found = await self._files.find_one({"_id": {"$eq": file_id}}, {"length": 1})
        return int(found["length"]) if found else None

    async def read(self, file_id: object, size: int) -> AsyncIterator[bytes]:
        number = received = 0
        while received < size:
            wanted = {"files_id": {"$eq": file_id}, "n": {"$gte": number, "$lt": number + _CHUNKS_AT_ONCE}}
            chunks = await self._chunks.find(wanted).sort("n").to_list()
            received += sum(len(chunk["data"]) for chunk in chunks)
            if not chunks or chunks[-1]["n"] != number + len(chunks) - 1 or received > size:
                raise PermanentError("attachment_failed", "an attachment's file is damaged in GridFS")
            number += len(chunks)
            for chunk in chunks:
                yield bytes(chunk["data"])

    async def write(self, file_id: ObjectId, name: str, content_type: str, source: AsyncIterator[bytes]) -> int:
        """Return the file's size."""
        await self._crm.ensure_index(self._chunks, [("files_id", 1), ("n", 1)], unique=True)
        pending, size = bytearray(), 0
        async for piece in source:
            pending += piece
            while len(pending) >= (batch := _CHUNKS_AT_ONCE * _CHUNK_BYTES):
                size += await self._append(file_id, size, bytes(pending[:batch]))
                del pending[:batch]
        if pending:
            size += await self._append(file_id, size, bytes(pending))
        await self._files.insert_one(
            {
                "_id": file_id,
                "length": size,
                "chunkSize": _CHUNK_BYTES,
                "uploadDate": datetime.now(UTC),
                "filename": name,
                "metadata": {"contentType": content_type},
            }
        )
        return size

    async def _append(self, file_id: ObjectId, offset: int, data: bytes) -> int:
        await self._chunks.insert_many(
            {"files_id": file_id, "n": (offset + start) // _CHUNK_BYTES, "data": data[start : start + _CHUNK_BYTES]}
            for start in range(0, len(data), _CHUNK_BYTES)
        )
        return len(data)

    async def delete(self, file_id: object) -> None:
        await self._files.delete_one({"_id": {"$eq": file_id}})
        await self._chunks.delete_many({"files_id": {"$eq": file_id}})
