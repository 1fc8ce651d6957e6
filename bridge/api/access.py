"""Who is calling, and what they may do.

A route takes one of `Reader`, `Sender`, `Manager` and `Admin`, and acts in `caller.workspace` alone. A route that can
do without a workspace, for the operator of all of them, reads `caller.only_workspace` instead.
"""

from collections.abc import Callable, Coroutine
from dataclasses import asdict, replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field

from adapters.api_tokens import ApiTokens, BadToken, Caller, Right
from adapters.mongo.revoked_tokens import RevokedTokens
from adapters.services import Services
from bridge.api.shapes import WHICH_WORKSPACE
from bridge.body import read_body
from genjin.errors import GenjinError, InvalidInput
from genjin.jsondata import parse_json
from genjin.language.problems import InvalidFile

_BEARER = HTTPBearer(bearerFormat="JWT", description="Made by `genjin token`.", auto_error=False)


class FileProblem(BaseModel):
    file: str
    line: int
    message: str
    fix: str | None


class Problem(BaseModel):
    error: str
    problems: list[FileProblem] = Field(default=[], description="Every mistake, when flow files are refused.")


class Forbidden(GenjinError):
    pass


class _ReadRequest(Request):
    """Its body is already read and parsed. FastAPI's own parser would keep half an emoji, which cannot be stored."""

    def __init__(self, request: Request, body: bytes, parsed: Any) -> None:
        super().__init__(request.scope, request.receive)
        self._content = body
        self._parsed = parsed

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return self._parsed


class _GuardedRoute(APIRoute):
    """FastAPI reads and parses a body of any size before it runs a dependency, so this checks both first."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        takes_query = self.methods == {"GET"} or bool(self.dependant.query_params)

        async def guarded(request: Request) -> Response:
            try:
                request.state.caller = await _authenticate(request)
                # If a stray `?dryRun=true` were ignored, the change would be made for real.
                if not takes_query and (stray := sorted(request.query_params.keys() - {"workspace"})):
                    raise InvalidInput(f"this route takes no query parameter {stray[0]}")
                body = await read_body(request)
                parsed = parse_json(body, "the request's body") if body and self.body_field else None
                return await handle(_ReadRequest(request, body, parsed))
            except InvalidFile as error:
                return JSONResponse({"error": str(error), "problems": [asdict(each) for each in error.problems]}, 400)
            except BadToken as error:
                return JSONResponse({"error": str(error)}, 401, {"WWW-Authenticate": "Bearer"})
            except Forbidden as error:
                return JSONResponse({"error": str(error)}, 403)
            except RequestValidationError as error:
                problems = (f"{'.'.join(map(str, found['loc']))}: {found['msg']}" for found in error.errors())
                raise InvalidInput("; ".join(problems)) from None

        return guarded


def api_router(tag: str) -> APIRouter:
    refusals: dict[int | str, dict[str, Any]] = {
        "4XX": {"model": Problem, "description": "Refused, for the reason given"},
        503: {"model": Problem, "description": "A store does not answer: send it again"},
    }
    return APIRouter(tags=[tag], route_class=_GuardedRoute, responses=refusals)


async def _authenticate(request: Request) -> Caller:
    bearer = await _BEARER(request)
    if bearer is None:
        raise BadToken("send the header `Authorization: Bearer TOKEN`, with a token from `genjin token`")
    services = await _services(request)
    caller = services.get(ApiTokens).verify(bearer.credentials)
    if await services.get(RevokedTokens).has(caller.token_id):
        raise BadToken("the token was revoked")
    return caller


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


def _caller_with(right: Right) -> Any:
    async def check(
        request: Request,
        _documented: Annotated[object, Security(_BEARER, scopes=[right.value])],
        workspace: Annotated[str | None, Query(description=WHICH_WORKSPACE)] = None,
    ) -> Caller:
        caller: Caller = request.state.caller
        if workspace is not None and caller.only_workspace not in (None, workspace):
            raise Forbidden(f"the token is for the workspace {caller.workspace!r}")
        if not caller.may(right):
            raise Forbidden(f"the token lacks the right {right}: make one with `genjin token --right {right}`")
        if workspace is not None and not workspace.strip():
            raise InvalidInput("a workspace's name cannot be empty")
        return caller if workspace is None else replace(caller, only_workspace=workspace)

    return Depends(check)


AppServices = Annotated[Services, Depends(_services)]
Reader = Annotated[Caller, _caller_with(Right.READ)]
Sender = Annotated[Caller, _caller_with(Right.SEND_EVENTS)]
Manager = Annotated[Caller, _caller_with(Right.CAN_MANAGE_WORKFLOW)]
Admin = Annotated[Caller, _caller_with(Right.MANAGE_AUTOMATION)]
