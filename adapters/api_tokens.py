"""Bearer tokens for the HTTP API: a JWT that names one workspace, its holder, and what they may do there."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

import jwt
from pydantic import BaseModel, Field, ValidationError

from adapters.clock import now_ms
from adapters.sealing import derive_key, secret_keys
from adapters.services import Service, Services
from genjin.durations import SECOND
from genjin.errors import GenjinError, InvalidInput

_ALGORITHM = "HS256"
_AUDIENCE = "genjin-api"


class Right(StrEnum):
    READ = "read"
    SEND_EVENTS = "send_events"
    CAN_MANAGE_WORKFLOW = "can_manage_workflow"
    MANAGE_AUTOMATION = "manage_automation"


_INCLUDES = {
    Right.READ: {Right.READ},
    Right.SEND_EVENTS: {Right.SEND_EVENTS},
    Right.CAN_MANAGE_WORKFLOW: {Right.CAN_MANAGE_WORKFLOW, Right.READ, Right.SEND_EVENTS},
    Right.MANAGE_AUTOMATION: set(Right),
}


class BadToken(GenjinError):
    pass


@dataclass(frozen=True, slots=True)
class Caller:
    subject: str
    workspace: str
    rights: frozenset[Right]

    @property
    def actor(self) -> str:
        """The name in the audit."""
        return f"api:{self.subject}"

    def may(self, right: Right) -> bool:
        return any(right in _INCLUDES[held] for held in self.rights)


class _Claims(BaseModel):
    sub: str = Field(min_length=1)
    workspace: str = Field(min_length=1)
    rights: frozenset[Right]


class ApiTokens(Service):
    def __init__(self, services: Services) -> None:
        self._keys = [derive_key(secret, "api tokens") for secret in secret_keys(services.settings)]

    def mint(self, *, workspace: str, subject: str, rights: Iterable[Right], lifetime_ms: int) -> str:
        if not subject.strip():
            raise InvalidInput("a token needs a subject: the audit names it as the maker of each change")
        claims = {
            "aud": _AUDIENCE,
            "sub": subject,
            "workspace": workspace,
            "rights": sorted(set(rights)),
            "exp": (now_ms() + lifetime_ms) // SECOND,
        }
        return jwt.encode(claims, self._keys[0], _ALGORITHM)

    def verify(self, token: str) -> Caller:
        for key in self._keys:
            try:
                signed = jwt.decode(token, key, [_ALGORITHM], audience=_AUDIENCE, options={"require": ["exp"]})
                claims = _Claims.model_validate(signed)
            except jwt.InvalidSignatureError:
                continue
            except jwt.ExpiredSignatureError:
                raise BadToken("the token has expired: make another with `genjin token`") from None
            except (jwt.InvalidTokenError, ValidationError):
                raise BadToken("the token is not one that `genjin token` makes") from None
            return Caller(claims.sub, claims.workspace, claims.rights)
        raise BadToken("the token was not signed with this deployment's secret_key")
