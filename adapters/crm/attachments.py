"""The CRM's attachments: waiting for one, uploading one, and keeping a download as one."""

import functools
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from bson import ObjectId
from pymongo.errors import DuplicateKeyError

from adapters.crm import documents, fields
from adapters.crm.database import CrmDatabase
from adapters.crm.documents import Attachment, StoredId
from adapters.crm.fields import Needs
from adapters.crm.files import Files
from adapters.http.bodies import Upload
from adapters.http.client import HttpClient
from adapters.http.downloads import file_chunks, file_name, file_type
from adapters.http.reply import Reply
from adapters.http.request import Request
from adapters.services import Service, Services
from genjin import limits
from genjin.durations import parse_duration
from genjin.errors import PermanentError, RetryableError
from genjin.machine.outcomes import NotYet

_CHECKS = 31
# An attachment that is still downloading may lack the other fields.
_FINDABLE = Needs("attaches", ("_wsId",))


class Attachments(Service):
    """Where a method takes `field`, that is the argument which an error names."""

    def __init__(self, services: Services) -> None:
        self._crm = services.get(CrmDatabase)
        self._attaches = self._crm.collection(self._crm.names.attaches)
        self._names = self._crm.schema.attaches
        self._http = services.get(HttpClient)
        self._files = services.get(Files)
        self._check_every_ms = parse_duration(services.settings.crm.attachment_check)

    async def find(self, workspace: str, attach_id: StoredId) -> Attachment | None:
        found = await self._attaches.find_one(self._names.one(workspace, attach_id))
        return self._crm.schema.read_attachment(found) if found else None

    async def _usable(self, workspace: str, field: str, attach_id: str) -> Attachment:
        attachment = await self.find(workspace, documents.stored_id(attach_id))
        if attachment is None:
            await self._crm.require_fit(self._attaches, _FINDABLE)
            raise PermanentError("not_found", f"{field}: this workspace has no such attachment")
        if attachment.state == "failed":
            raise PermanentError("attachment_failed", f"{field}: the download of attachment {attach_id} failed")
        if not attachment.says_it_is_downloading:
            await self._crm.require_fit(self._attaches, fields.ATTACHES)
        return attachment

    async def awaited(self, workspace: str, ids_by_field: Mapping[str, str]) -> NotYet | None:
        found = [await self._usable(workspace, field, attach_id) for field, attach_id in ids_by_field.items()]
        for attachment in found:
            if attachment.state == "downloading":
                message = f"attachment {attachment.id} is still downloading"
                return NotYet("attachment_not_ready", message, after_ms=self._check_every_ms, checks=_CHECKS)
        return None

    async def upload(self, workspace: str, field: str, attach_id: str) -> Upload:
        attachment = await self._usable(workspace, field, attach_id)
        size = await self._files.size(attachment.file_id)
        if size is None:
            raise PermanentError("attachment_failed", f"{field}: the file of attachment {attach_id} is not in GridFS")
        if size > limits.FILE_BYTES:
            limit = limits.describe_size(limits.FILE_BYTES)
            raise PermanentError("too_large", f"{field}: the file is over the limit of {limit}")
        chunks = functools.partial(self._files.read, attachment.file_id, size)
        return Upload(name=attachment.name, content_type=attachment.content_type, size=size, chunks=chunks)

    async def download(
        self, workspace: str, attach_id: ObjectId, request: Request, expected: Sequence[str] = ()
    ) -> int:
        """Keep the reply as this attachment, unless an earlier attempt did. Return the reply's status."""
        await self._crm.require_fit(self._attaches, _FINDABLE)
        kept = await self.find(workspace, attach_id)
        if kept and kept.state == "ready":
            return kept.response_status
        async with self._http.successful_exchange(request) as reply:
            await self._keep(workspace, attach_id, reply, expected)
        return reply.status

    async def _keep(self, workspace: str, attach_id: ObjectId, reply: Reply, expected: Sequence[str]) -> None:
        """Each attempt writes its own file, and the attachment names the latest, so attempts never mix chunks."""
        chunks = await file_chunks(reply, expected)
        name, kind = file_name(reply.headers.get("content-disposition", ""), reply.url.path), file_type(reply)
        file_id, names, statuses = ObjectId(), self._names, self._crm.schema.attach_statuses
        unfinished = names.one(workspace, attach_id) | names.write(status=statuses["downloading"])
        begun = names.write(
            fileId=file_id, name=name, contentType=kind, responseStatus=reply.status, createdAt=datetime.now(UTC)
        )
        try:
            earlier = await self._attaches.find_one_and_update(unfinished, {"$set": begun}, upsert=True)
        except DuplicateKeyError:
            raise _overtaken() from None
        if earlier:
            await self._files.delete(earlier[names["fileId"]])
        mine = unfinished | names.write(fileId=file_id)
        try:
            size = await self._files.write(file_id, name, kind, chunks)
        except BaseException:
            await self._files.delete(file_id)
            await self._attaches.delete_one(mine)
            raise
        finished = await self._attaches.update_one(
            mine, {"$set": names.write(status=statuses["ready"], size=size, updatedAt=datetime.now(UTC))}
        )
        if not finished.matched_count:
            await self._files.delete(file_id)
            raise _overtaken()


def _overtaken() -> RetryableError:
    return RetryableError("download_overtaken", "another attempt at the same download took over")
