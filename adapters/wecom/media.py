"""Attachments as WeCom takes them. A file is uploaded when it is needed, since a media id lasts three days."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from adapters.http.client import HttpClient
from adapters.http.downloads import file_chunks, file_name
from adapters.http.request import Request, read_url
from adapters.services import Service, Services
from adapters.wecom.api import Api
from adapters.wecom.notes import Notes
from genjin import limits
from genjin.actions.wecom_fields import Attachment, Link, Media, MiniProgram
from genjin.durations import HOUR
from genjin.errors import PermanentError, RetryableError
from genjin.jsondata import JsonObject, digest

# Far less than a media id's life, so that a file replaced at its address is soon noticed.
_REUSE_MS = HOUR
_MOST_BYTES = {"image": 10 * limits.MIB, "video": 10 * limits.MIB, "file": 20 * limits.MIB}
_MEDIA_GONE = ("40007", "40145")


class Uploads(Service):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._notes = services.get(Notes)
        # Files share 256 locks, by the end of their key. A lock for each would pile up when each customer has a file.
        self._uploading: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def attachments(self, api: Api, given: Sequence[Attachment], *, for_kf: bool = False) -> list[JsonObject]:
        """Customer service has its own names for some fields, and takes a link's picture only as an upload."""
        return [await self._attachment(api, attachment, for_kf) for attachment in given]

    @asynccontextmanager
    async def message(
        self, api: Api, text: str, given: Sequence[Attachment], *, for_kf: bool = False
    ) -> AsyncIterator[JsonObject]:
        """A message's fields. If WeCom has forgotten one of its uploads, the next attempt makes them again."""
        fields: JsonObject = {"text": {"content": text}} if text else {}
        try:
            yield fields | ({"attachments": await self.attachments(api, given, for_kf=for_kf)} if given else {})
        except PermanentError as error:
            files = filter(None, (_file_of(attachment, for_kf) for attachment in given))
            uploaded = [(kind, media) for kind, media in files if not media.media_id]
            if error.code not in _MEDIA_GONE or not uploaded:
                raise
            for kind, media in uploaded:
                key = _note_key(api, kind, media)
                await self._notes.drop(key, await self._notes.get(key))
            raise RetryableError(error.code, "WeCom no longer has an attachment, so it is uploaded again") from None

    async def _attachment(self, api: Api, attachment: Attachment, for_kf: bool) -> JsonObject:
        (kind, content), file = attachment.content, _file_of(attachment, for_kf)
        media_id = await self._media_id(api, *file) if file else None
        match content:
            case Link() if for_kf:
                fields = content.model_dump(exclude_none=True, exclude={"picurl"}) | {"thumb_media_id": media_id}
            case Link():
                fields = content.model_dump(exclude_none=True)
            case MiniProgram():
                page, picture = ("pagepath", "thumb_media_id") if for_kf else ("page", "pic_media_id")
                fields = {
                    "title": content.title,
                    "appid": content.appid,
                    page: content.page_for_wecom,
                    picture: media_id,
                }
            case Media():
                fields = {"media_id": media_id}
        return {"msgtype": kind, kind: fields}

    async def _media_id(self, api: Api, kind: str, media: Media) -> str:
        if media.media_id:
            return media.media_id
        key = _note_key(api, kind, media)
        if known := await self._notes.get(key):
            return str(known)
        async with self._uploading[key[-2:]]:
            if known := await self._notes.get(key):
                return str(known)
            if media.url:
                name, content = await self._download(media.url, kind)
            else:
                path = _path(api, media)
                _require_size(path.stat().st_size, kind)
                name, content = path.name, await asyncio.to_thread(path.read_bytes)
            if not (media_id := (await api.upload(kind, media.name or name, content)).get("media_id")):
                raise RetryableError("bad_answer", "WeCom accepted the upload but gave no id for it")
            await self._notes.put(key, media_id, _REUSE_MS)
            return str(media_id)

    async def _download(self, url: str, kind: str) -> tuple[str, bytes]:
        request, content = Request(method="GET", url=read_url(url, "the attachment's url")), bytearray()
        async with self._services.get(HttpClient).exchange(request) as reply:
            async for chunk in await file_chunks(reply, ()):
                content += chunk
                _require_size(len(content), kind)
            return file_name(reply.headers.get("content-disposition", ""), reply.url.path), bytes(content)


def _file_of(attachment: Attachment, for_kf: bool) -> tuple[str, Media] | None:
    """The kind and the source of the file that has to be uploaded for the attachment."""
    kind, content = attachment.content
    if isinstance(content, Link) and for_kf:
        return "image", Media(url=content.picurl)
    if isinstance(content, MiniProgram):
        return "image", content.picture
    return (kind, content) if isinstance(content, Media) else None


def _note_key(api: Api, kind: str, media: Media) -> str:
    source = media.url or (str(path := _path(api, media)), path.stat().st_mtime_ns)
    return f"media:{digest(api.app.base_url, api.app.corp_id, kind, source, media.name)}"


def _path(api: Api, media: Media) -> Path:
    """The path may have come from an event, so it must stay inside the folder."""
    folder = (api.app.media_dir or Path("media", api.workspace)).resolve()
    try:
        path = (folder / (media.path or "")).resolve()
        if path.is_relative_to(folder) and path.is_file():
            return path
    except OSError, ValueError:
        pass
    raise PermanentError("no_such_file", f"the workspace's media folder on this worker has no file {media.path!r}")


def _require_size(size: int, kind: str) -> None:
    if size > _MOST_BYTES[kind]:
        most = limits.describe_size(_MOST_BYTES[kind])
        raise PermanentError("too_large", f"the {kind} attachment is over WeCom's limit of {most}")
