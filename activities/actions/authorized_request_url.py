"""`authorizedRequestUrl`: `requestUrl` with a service account's access token."""

from dataclasses import replace

from yarl import URL

from activities.action import Call
from activities.actions.request_url import HttpAction, connection_of
from adapters.http.hosts import HostBusy
from adapters.http.oauth import AccessToken
from adapters.http.request import Request, locate, reaches
from adapters.http.rotation import Rotations
from adapters.http.settings import Connection
from genjin.actions.http import AUTHORIZED_REQUEST_URL, AuthorizedRequestUrl
from genjin.errors import PermanentError
from genjin.jsondata import JsonObject
from genjin.machine.outcomes import NotYet


class AuthorizedRequestUrlAction(HttpAction[AuthorizedRequestUrl]):
    contract = AUTHORIZED_REQUEST_URL

    async def prepare(self, arguments: AuthorizedRequestUrl, call: Call) -> NotYet | None:
        if waiting := await super().prepare(arguments, call):
            return waiting
        with_the_key = None if arguments.credentials else connection_of(arguments, call)
        try:
            fetch = _access_token(arguments, call).get
            token = await call.services.get(Rotations).patiently(call.key, with_the_key, fetch)
        except HostBusy as busy:
            return busy.wait()
        return token if isinstance(token, NotYet) else None

    def uses_secret_of(self, connection: Connection, arguments: AuthorizedRequestUrl) -> bool:
        return arguments.credentials is None or super().uses_secret_of(connection, arguments)

    async def send(self, request: Request, arguments: AuthorizedRequestUrl, call: Call) -> JsonObject:
        access = _access_token(arguments, call)
        token = await access.get()
        try:
            return await super().send(_bearing(request, token), arguments, call)
        except PermanentError as error:
            if error.code != "http_401":
                raise
        await access.evict(token)
        return await super().send(_bearing(request, await access.get()), arguments, call)


def _bearing(request: Request, token: str) -> Request:
    others = {name: value for name, value in request.headers.items() if name.lower() not in ("authorization", "host")}
    return replace(request, headers=others | {"Authorization": f"Bearer {token}"})


def _access_token(arguments: AuthorizedRequestUrl, call: Call) -> AccessToken:
    connection = connection_of(arguments, call)
    url = locate(arguments.url, connection)
    account = arguments.credentials
    if account is None:
        if connection is None or connection.service_account is None:
            raise PermanentError("bad_argument", f"connection: {arguments.connection} holds no service_account")
        if not _may_carry_token(url, connection):
            raise PermanentError(
                "wrong_origin",
                f"url: the token of {arguments.connection} goes only to its base_url, or without one to googleapis.com",
            )
        account = connection.service_account
    return AccessToken(call.services, call.workspace, account, arguments.scopes)


def _may_carry_token(url: URL, connection: Connection) -> bool:
    if connection.base_url:
        return reaches(url, connection)
    return url.scheme == "https" and (url.host or "").endswith(".googleapis.com")


ACTION = AuthorizedRequestUrlAction()
