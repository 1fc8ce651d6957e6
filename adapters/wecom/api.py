"""Calls to WeCom's official API, as one workspace's app."""

import mimetypes
import secrets
from collections.abc import AsyncIterator
from urllib.parse import urlencode

from adapters.http.bodies import UNKNOWN_TYPE, Body, Upload, json_body, multipart_body
from adapters.http.request import BeforeSend, Request, read_url
from adapters.services import Services
from adapters.token_cache import TokenCache
from adapters.wecom.client import CallGroup, WeComClient
from adapters.wecom.errcodes import STALE_TOKEN, NeedsAdmin, error_of, token_error_of
from adapters.wecom.quota import OverQuota, Quota
from genjin.durations import HOUR, MINUTE, SECOND, parse_duration
from genjin.errors import PermanentError, RetryableError, UnknownOutcome
from genjin.jsondata import JsonObject

_APP_MESSAGE = "message/send"
_OVER_A_RATE_LIMIT = 45009
WELCOME = "externalcontact/send_welcome_msg"

_UPLOAD = "media/upload"
_UPLOAD_TIMEOUT = 45 * SECOND
# A welcome may be waiting for the access token, so that is fetched in the welcomes' group.
_GROUPS: dict[str, CallGroup] = {WELCOME: "welcomes", "gettoken": "welcomes", _UPLOAD: "uploads"}


class Api:
    """Cheap to make, since the access tokens, the quota and the connections belong to the process."""

    def __init__(self, services: Services, workspace: str, *, before_send: BeforeSend | None = None) -> None:
        """`before_send` is awaited just before each request of `post`, and may stop it by raising."""
        app = services.settings.workspace(workspace).wecom
        if app is None:
            raise NeedsAdmin("not_configured", f"WeCom is not set up: add [workspaces.{workspace}.wecom] to settings")
        self.services = services
        self.workspace = workspace
        self.app = app
        self._before_send = before_send
        self._identity = f"wecom {app.base_url} {app.corp_id} {app.secret.get_secret_value()}"

    async def token(self) -> str:
        try:
            return await self.services.get(TokenCache).get(self._identity, self._fetch_token)
        except PermanentError as error:
            raise NeedsAdmin(error.code, error.message) from None

    async def post(self, path: str, body: JsonObject, *, repeatable: bool, about: str | None = None) -> JsonObject:
        """`about` names the target in an error. A lost answer is `UnknownOutcome` unless the call is repeatable."""
        return await self._call(path, {}, json_body(body), repeatable, about, self._before_send)

    async def get(self, path: str, query: dict[str, str], *, about: str | None = None) -> JsonObject:
        return await self._call(path, query, None, repeatable=True, about=about)

    async def upload(self, kind: str, name: str, content: bytes) -> JsonObject:
        async def chunks() -> AsyncIterator[bytes]:
            yield content

        content_type = mimetypes.guess_type(name)[0] or UNKNOWN_TYPE
        file = Upload(name=name, content_type=content_type, size=len(content), chunks=chunks)
        body = multipart_body({}, {"media": file}, secrets.token_hex())
        return await self._call(_UPLOAD, {"type": kind}, body, repeatable=True, about=name)

    async def listed(self, path: str, body: JsonObject, items: str) -> AsyncIterator[JsonObject]:
        """Every item of a read that comes in pages."""
        cursor: JsonObject = {}
        while True:
            page = await self.post(path, body | cursor, repeatable=True)
            for item in page.get(items) or []:
                yield item
            if page.get("next_cursor") in (None, "", cursor.get("cursor")):
                return
            cursor = {"cursor": page["next_cursor"]}

    async def _call(
        self,
        path: str,
        query: dict[str, str],
        body: Body | None,
        repeatable: bool,
        about: str | None,
        before_send: BeforeSend | None = None,
    ) -> JsonObject:
        # A call that is refused for its token has done nothing, so it is made once more with a new token.
        for _ in range(2):
            token = await self.token()
            await self._count(path)
            answer = await self._ask(path, {"access_token": token} | query, body, repeatable, before_send)
            if answer["errcode"] not in STALE_TOKEN:
                break
            await self.services.get(TokenCache).evict(self._identity, token)
        if answer["errcode"] == _OVER_A_RATE_LIMIT:
            # An hourly limit lasts an hour, so this is a wait and not a failed attempt.
            raise OverQuota(
                f"calls of {path.rpartition('/')[2]} [WeCom 45009: if other apps share it, lower calls_per_minute]",
                MINUTE,
            )
        if answer["errcode"]:
            raise error_of(answer["errcode"], hint=answer.get("errmsg"), about=about)
        return answer

    async def _count(self, path: str) -> None:
        """Each API has limits of its own, so that reading tasks cannot use up what making and cancelling them needs."""
        if path != _APP_MESSAGE:
            quota, app, api = self.services.get(Quota), self.app, path.rpartition("/")[2]
            await quota.spend(f"{app.corp_id}:{path}", app.calls_per_minute, MINUTE, f"calls of {api} a minute")
            await quota.spend(f"{app.corp_id}:{path}", app.calls_per_hour, HOUR, f"calls of {api} an hour")

    async def _fetch_token(self) -> tuple[str, int]:
        credentials = {"corpid": self.app.corp_id, "corpsecret": self.app.secret.get_secret_value()}
        answer = await self._ask("gettoken", credentials, None, repeatable=True)
        if answer["errcode"]:
            raise token_error_of(answer["errcode"], answer.get("errmsg"))
        token, seconds = answer.get("access_token"), answer.get("expires_in", 7200)
        if not token or not isinstance(token, str) or not isinstance(seconds, int):
            raise RetryableError("bad_answer", "WeCom's answer holds no access token: check base_url")
        return token, seconds * SECOND

    async def _ask(
        self,
        path: str,
        query: dict[str, str],
        body: Body | None,
        repeatable: bool,
        before_send: BeforeSend | None = None,
    ) -> JsonObject:
        request = Request(
            method="POST" if body else "GET",
            url=read_url(f"{self.app.base_url}/cgi-bin/{path}?{urlencode(query)}", "wecom.base_url"),
            body=body,
            timeout_ms=_UPLOAD_TIMEOUT if path == _UPLOAD else parse_duration(self.app.timeout),
            before_send=before_send,
        )
        answer = await self.services.get(WeComClient).ask(
            request, peer="WeCom", repeatable=repeatable, group=_GROUPS.get(path, "others")
        )
        return with_errcode(answer, repeatable=repeatable)


def with_errcode(answer: JsonObject, *, repeatable: bool) -> JsonObject:
    if not isinstance(answer.get("errcode"), int):
        raise (RetryableError if repeatable else UnknownOutcome)("bad_answer", "WeCom's answer has no errcode")
    return answer
