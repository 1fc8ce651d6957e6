"""Bearer tokens for the HTTP API: a JWT that names its holder, one workspace or all, and what they may do there."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass

import jwt
from pydantic import BaseModel, Field, ValidationError

from adapters.clock import now_ms
from adapters.rights import Right as Right
from adapters.rights import allows
from adapters.sealing import derive_key, secret_keys
from adapters.services import Service, Services
from genjin.durations import SECOND
from genjin.errors import GenjinError, InvalidInput
from genjin.jsondata import JsonObject, digest

_ALGORITHM = "HS256"
_AUDIENCE = "genjin-api"
_ID_DIGITS, _CHECK_DIGITS = 20, 4


class BadToken(GenjinError):
    pass


@dataclass(frozen=True, slots=True)
class Caller:
    subject: str
    only_workspace: str | None
    """None for the operator of all workspaces, unless the request names one."""
    rights: frozenset[Right]
    token_id: str

    @property
    def workspace(self) -> str:
        """The workspace to act in."""
        if self.only_workspace is None:
            raise InvalidInput("the token is for all workspaces, so name one: add ?workspace=NAME")
        return self.only_workspace

    @property
    def actor(self) -> str:
        """The name in the audit."""
        return f"api:{self.subject}"

    def may(self, right: Right) -> bool:
        return allows(self.rights, right)


class _Claims(BaseModel):
    sub: str = Field(min_length=1)
    workspace: str | None = Field(min_length=1)
    """Null means all. It must be there even then, so that a token which merely lacks it opens nothing."""
    rights: frozenset[Right]


class ApiTokens(Service):
    def __init__(self, services: Services) -> None:
        self._keys = [
            jwt.Key.from_secret(derive_key(secret, "api tokens"), _ALGORITHM)
            for secret in secret_keys(services.settings)
        ]

    def mint(self, *, workspace: str | None, subject: str, rights: Iterable[Right], lifetime_ms: int) -> str:
        """Make a token. With None as its workspace, it is good for every workspace."""
        if not subject.strip():
            raise InvalidInput("a token needs a subject: the audit names it as the maker of each change")
        claims = {
            "aud": _AUDIENCE,
            "sub": subject,
            "workspace": workspace,
            "rights": sorted(set(rights)),
            "exp": (now_ms() + lifetime_ms) // SECOND,
            # Two tokens that are otherwise alike must have different ids.
            "jti": secrets.token_hex(8),
        }
        return jwt.encode(claims, self._keys[0])

    @staticmethod
    def id_of(token: str) -> str:
        """Made from what the token says, and not from its text, of which base64 allows several spellings."""
        claims: JsonObject = jwt.decode(token, options={"verify_signature": False})
        return _with_check_digits(digest(sorted(claims.items()), length=_ID_DIGITS))

    def verify(self, token: str) -> Caller:
        """This needs no server, so it does not know whether the token was revoked. `RevokedTokens` does."""
        for key in self._keys:
            try:
                signed = jwt.decode(token, key, audience=_AUDIENCE, options={"require": ["exp"]})
                claims = _Claims.model_validate(signed)
            except jwt.InvalidSignatureError:
                continue
            except jwt.ExpiredSignatureError:
                raise BadToken("the token has expired: make another with `genjin token`") from None
            except jwt.InvalidTokenError, ValidationError:
                raise BadToken("the token is not one that `genjin token` makes") from None
            return Caller(claims.sub, claims.workspace, claims.rights, self.id_of(token))
        raise BadToken("the token was not signed with this deployment's secret_key")


def is_token_id(text: str) -> bool:
    """No list of tokens is kept, so only the check digits can tell that an id is mistyped."""
    return text == _with_check_digits(text[:_ID_DIGITS])


def _with_check_digits(digits: str) -> str:
    return digits + digest(digits, length=_CHECK_DIGITS)
