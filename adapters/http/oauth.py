"""Access tokens for a service account: OAuth 2.0's JWT bearer grant (RFC 7523), as Google has it."""

import asyncio
import re
from collections.abc import Sequence

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from pydantic import BaseModel, Field, ValidationError

from adapters.clock import now_ms
from adapters.http.bodies import form_body
from adapters.http.client import HttpClient
from adapters.http.reply import SecretRefused
from adapters.http.request import Request, read_url
from adapters.services import Services
from adapters.token_cache import TokenCache
from genjin.actions.http import ServiceAccount
from genjin.durations import DAY, HOUR, SECOND
from genjin.errors import InvalidInput, PermanentError
from genjin.jsondata import parse_json, to_text

_GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer"
_ASSERTION_LIFETIME = HOUR
_SHORTEST_KEY_BITS = 2048
_ERROR_CODE = re.compile(r"[a-z_]{1,40}")
_ABOUT_THE_KEY = ("invalid_grant", "invalid_client")


class _Granted(BaseModel):
    access_token: str = Field(pattern=r"^[!-~]+$")
    expires_in: float = Field(default=3600, gt=0, allow_inf_nan=False)


class AccessToken:
    """One account's token for one set of scopes, in one workspace."""

    def __init__(self, services: Services, workspace: str, account: ServiceAccount, scopes: Sequence[str]) -> None:
        self._cache = services.get(TokenCache)
        self._http = services.get(HttpClient)
        self._account = account
        self._scope = " ".join(sorted(set(scopes)))
        # The identity includes the key. Otherwise anyone who knew an account's address could borrow its token.
        key = account.private_key.get_secret_value()
        self._identity = to_text(
            ["oauth", workspace, account.token_uri, account.client_email, account.subject, self._scope, key]
        )

    async def get(self) -> str:
        return await self._cache.get(self._identity, self._fetch)

    async def evict(self, token: str) -> None:
        await self._cache.evict(self._identity, token)

    async def _fetch(self) -> tuple[str, int]:
        url = read_url(self._account.token_uri, "token_uri")
        # Loading an RSA key takes tens of milliseconds, so it is done off the event loop.
        body = form_body({"grant_type": _GRANT, "assertion": await asyncio.to_thread(self._assertion)})
        async with self._http.exchange(Request(method="POST", url=url, body=body, follows_redirects=False)) as reply:
            if reply.status not in (400, 401, 403):
                reply.require_success()
            text = await reply.text()
        try:
            answer = parse_json(text, "the answer")
        except InvalidInput:
            answer = None
        if reply.status >= 400:
            code = answer.get("error") if isinstance(answer, dict) else None
            code = code if isinstance(code, str) and _ERROR_CODE.fullmatch(code) else "token_refused"
            kind = SecretRefused if code in _ABOUT_THE_KEY else PermanentError
            raise kind(code, f"{url.host} refused the service account an access token: {code}")
        try:
            granted = _Granted.model_validate(answer)
        except ValidationError:
            raise PermanentError("token_refused", f"{url.host} answered without a usable access token") from None
        return granted.access_token, int(min(granted.expires_in * SECOND, DAY))

    def _assertion(self) -> str:
        account, now = self._account, now_ms()
        claims = {
            "iss": account.client_email,
            "scope": self._scope,
            "aud": account.token_uri,
            "iat": now // SECOND,
            "exp": (now + _ASSERTION_LIFETIME) // SECOND,
        }
        if account.subject:
            claims["sub"] = account.subject
        headers = {"kid": account.private_key_id} if account.private_key_id else None
        return jwt.encode(claims, jwt.Key.load(_private_key(account), "RS256"), headers=headers)


def _private_key(account: ServiceAccount) -> RSAPrivateKey:
    # A key that went through an environment variable has its line breaks spelt out.
    pem = account.private_key.get_secret_value().replace("\\n", "\n")
    try:
        key = load_pem_private_key(pem.encode(), password=None)
    except ValueError, TypeError, UnsupportedAlgorithm:
        key = None
    if not isinstance(key, RSAPrivateKey) or key.key_size < _SHORTEST_KEY_BITS:
        raise PermanentError("bad_credentials", "private_key is not an unencrypted PEM RSA key of 2048 bits or more")
    return key
