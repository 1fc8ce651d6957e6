"""Revoking one API token."""

from adapters.api_tokens import ApiTokens, is_token_id
from adapters.mongo.audit import Audit
from adapters.mongo.revoked_tokens import RevokedTokens
from adapters.services import Services
from engine.results import Result
from genjin.errors import InvalidInput


class Revoked(Result):
    id: str


async def revoke_token(services: Services, workspace: str, token_or_id: str, *, by: str) -> Revoked:
    """It goes in the audit of the token's workspace. For an id, or a token for all, it goes in that of `workspace`."""
    given = token_or_id.removeprefix("\ufeff").strip().removeprefix("Bearer ")
    if "." in given:
        caller = services.get(ApiTokens).verify(given)
        token_id, workspace = caller.token_id, caller.only_workspace or workspace
        detail = f"{token_id}, held by {caller.subject}"
    elif is_token_id(given):
        token_id = detail = given
    else:
        raise InvalidInput("that is neither a token nor the id of one: check that it was copied whole")
    await services.get(Audit).add(workspace, by, "revoke token", detail=detail)
    await services.get(RevokedTokens).add(token_id)
    return Revoked(id=token_id)
