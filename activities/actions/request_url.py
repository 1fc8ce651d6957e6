"""`requestUrl`: call a URL, and return its reply or keep it as an attachment."""

import re
from typing import TypeVar

from activities.action import Action, Call
from adapters.crm import documents
from adapters.crm.attachments import Attachments
from adapters.http.bodies import Body, form_body, json_body, multipart_body
from adapters.http.client import HttpClient
from adapters.http.hosts import HostBusy
from adapters.http.request import CALL_TIMEOUT, FILE_TIMEOUT, Request, host_header, locate, reaches, with_params
from adapters.http.settings import Connection
from genjin.actions.http import METHODS_WITHOUT_BODY, REQUEST_URL, RequestUrl
from genjin.durations import parse_duration
from genjin.errors import PermanentError
from genjin.jsondata import JsonObject
from genjin.machine.outcomes import Accepted, NotYet

RequestT = TypeVar("RequestT", bound=RequestUrl)

_MAY_BE_SECRET = re.compile(r"cookie|auth|token|secret|key|session|signature|password|jwt|csrf|location|link|refresh")


class HttpAction(Action[RequestT]):
    def repeatable(self, arguments: RequestT, call: Call) -> bool:
        return True

    async def prepare(self, arguments: RequestT, call: Call) -> NotYet | None:
        arguments.require_workspace(call.workspace)
        if not arguments.files:
            return None
        wanted = {f"files.{field}": attach_id for field, attach_id in arguments.files.items()}
        return await call.services.get(Attachments).awaited(call.workspace, wanted)

    async def perform(self, arguments: RequestT, call: Call) -> Accepted | NotYet:
        request = await _build(arguments, call)
        try:
            result = await self.send(request, arguments, call)
        except HostBusy as busy:
            return busy.wait()
        return Accepted(
            result, summary={"method": request.method, "host": request.url.host, "status": result["status"]}
        )

    async def send(self, request: Request, arguments: RequestT, call: Call) -> JsonObject:
        if arguments.is_file_response:
            attach_id = documents.derived_id(call.workspace, call.key)
            status = await call.services.get(Attachments).download(
                call.workspace, attach_id, request, arguments.expect_type
            )
            return {"status": status, "attachId": str(attach_id)}
        async with call.services.get(HttpClient).exchange(request) as reply:
            reply.require_success()
            body = await reply.body()
        headers = reply.headers
        if call.trigger.type != "genjin.job":
            # A flow may save the result in its context, which is in Temporal's history.
            headers = {name: value for name, value in headers.items() if not _MAY_BE_SECRET.search(name)}
        return {"status": reply.status, "headers": headers, "body": body}


def connection_of(arguments: RequestUrl, call: Call) -> Connection | None:
    if arguments.connection is None:
        return None
    if arguments.connection not in call.settings.connections:
        raise PermanentError(
            "unknown_connection", f"connection: workspace {call.workspace} has none called {arguments.connection}"
        )
    return call.settings.connections[arguments.connection]


async def _build(arguments: RequestUrl, call: Call) -> Request:
    connection, params = connection_of(arguments, call), arguments.merged_params()
    url = with_params(locate(arguments.url, connection), arguments.method, params)
    headers = list(arguments.headers.items())
    if connection and reaches(url, connection):
        # Another Host would hand the secrets to another site behind the same address.
        headers.append(("Host", host_header(url)))
        headers += [(name, value.get_secret_value()) for name, value in connection.headers.items()]
    by_name = {name.lower(): (name, value) for name, value in headers}
    body: Body | None
    if arguments.method in METHODS_WITHOUT_BODY:
        body = None
    elif arguments.encoding == "json":
        body = json_body(params, by_name["content-type"][1] if "content-type" in by_name else None)
    elif arguments.encoding == "form":
        body = form_body(params)
    else:
        uploads = {
            field: await call.services.get(Attachments).upload(call.workspace, f"files.{field}", attach_id)
            for field, attach_id in arguments.files.items()
        }
        body = multipart_body(params, uploads, call.key)
    usual_timeout = FILE_TIMEOUT if arguments.files or arguments.is_file_response else CALL_TIMEOUT
    return Request(
        method=arguments.method,
        url=url,
        headers=dict(by_name.values()),
        body=body,
        idempotency_key=call.key,
        timeout_ms=parse_duration(arguments.timeout) if arguments.timeout else usual_timeout,
        before_send=call.before_send,
    )


class RequestUrlAction(HttpAction[RequestUrl]):
    contract = REQUEST_URL


ACTION = RequestUrlAction()
