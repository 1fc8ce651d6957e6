"""Calls to WeCom's official API, as one workspace's app."""

from collections.abc import AsyncIterator, Callable
from urllib.parse import urlencode

import httpx

from adapters.services import Services
from adapters.token_cache import TokenCache
from adapters.wecom.errcodes import STALE_TOKEN, NeedsAdmin, error_of, token_error_of
from adapters.wecom.quota import Quota
from adapters.wecom.wire import Wire
from genjin.durations import HOUR, MINUTE, SECOND, parse_duration
from genjin.errors import PermanentError, RetryableError, UnknownOutcome
from genjin.jsondata import JsonObject, to_bytes

WELCOME = "externalcontact/send_welcome_msg"

_JSON = {"Content-Type": "application/json"}
_UPLOAD_SECONDS = 45
_LANES = {WELCOME: "welcome", "gettoken": "welcome", "media/upload": "upload"}


class Api:
    """Cheap to make: tokens, quota and connections belong to the process."""

    def __init__(self, services: Services, workspace: str) -> None:
        app = services.settings.workspace(workspace).wecom
        if app is None:
            raise NeedsAdmin("not_configured", f"WeCom is not set up: add [workspaces.{workspace}.wecom] to settings")
        self.services = services
        self.workspace = workspace
        self.app = app
        self._identity = f"wecom {app.base_url} {app.corp_id} {app.secret.get_secret_value()}"

    async def token(self) -> str:
        try:
            return await self.services.get(TokenCache).get(self._identity, self._fetch_token)
        except PermanentError as error:
            raise NeedsAdmin(error.code, error.message) from None

    async def post(self, path: str, body: JsonObject, *, repeatable: bool, about: str | None = None) -> JsonObject:
        """`about` names the target in an error. A lost answer is `UnknownOutcome` unless the call is repeatable."""
        content = to_bytes(body)
        return await self._call(
            path, {}, lambda url: httpx.Request("POST", url, content=content, headers=_JSON), repeatable, about
        )

    async def get(self, path: str, query: dict[str, str], *, about: str | None = None) -> JsonObject:
        return await self._call(path, query, lambda url: httpx.Request("GET", url), True, about)

    async def upload(self, kind: str, name: str, content: bytes) -> JsonObject:
        files = {"media": (name, content)}
        return await self._call(
            "media/upload", {"type": kind}, lambda url: httpx.Request("POST", url, files=files), True, name
        )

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
        request_to: Callable[[str], httpx.Request],
        repeatable: bool,
        about: str | None,
    ) -> JsonObject:
        for _ in range(2):
            token = await self.token()
            await self._count(path)
            answer = await self._ask(path, request_to(self._url(path, {"access_token": token} | query)), repeatable)
            if answer["errcode"] not in STALE_TOKEN:
                break
            await self.services.get(TokenCache).evict(self._identity, token)
        if answer["errcode"]:
            raise error_of(answer["errcode"], hint=answer.get("errmsg"), about=about)
        return answer

    async def _count(self, path: str) -> None:
        quota, app = self.services.get(Quota), self.app
        # An address may make twice the calls of one API in a minute. Half of that is kept for welcomes.
        share = "welcomes" if path == WELCOME else "calls"
        await quota.spend(f"{app.corp_id}:{share}", app.calls_per_minute, MINUTE, f"{share} a minute")
        await quota.spend(f"{app.corp_id}:{path}", app.calls_per_hour, HOUR, f"{share} an hour")
        if path != WELCOME:
            await quota.spend(f"{app.corp_id}:calls", 3 * app.calls_per_hour, HOUR, "calls an hour")

    async def _fetch_token(self) -> tuple[str, int]:
        url = self._url("gettoken", {"corpid": self.app.corp_id, "corpsecret": self.app.secret.get_secret_value()})
        answer = await self._ask("gettoken", httpx.Request("GET", url), repeatable=True)
        if answer["errcode"]:
            raise token_error_of(answer["errcode"], answer.get("errmsg"))
        token, seconds = answer.get("access_token"), answer.get("expires_in", 7200)
        if not token or not isinstance(token, str) or not isinstance(seconds, int):
            raise RetryableError("bad_answer", "WeCom's answer holds no access token: check base_url")
        return token, seconds

    def _url(self, path: str, query: dict[str, str]) -> str:
        return f"{self.app.base_url}/cgi-bin/{path}?{urlencode(query)}"

    async def _ask(self, path: str, request: httpx.Request, repeatable: bool) -> JsonObject:
        seconds = _UPLOAD_SECONDS if path == "media/upload" else parse_duration(self.app.timeout) / SECOND
        answer = await self.services.get(Wire).ask(
            request, peer="WeCom", seconds=seconds, repeatable=repeatable, lane=_LANES.get(path, "")
        )
        return with_errcode(answer, repeatable=repeatable)


def with_errcode(answer: JsonObject, *, repeatable: bool) -> JsonObject:
    if not isinstance(answer.get("errcode"), int):
        raise (RetryableError if repeatable else UnknownOutcome)("bad_answer", "WeCom's answer has no errcode")
    return answer
