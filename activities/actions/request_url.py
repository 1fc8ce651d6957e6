"""`requestUrl`: call a URL, and return its reply or keep it as an attachment."""

import re
from functools import partial
from typing import Any

from activities.action import Action, Call
from adapters.crm import documents
from adapters.crm.attachments import Attachments
from adapters.http.bodies import Body, form_body, json_body, multipart_body, query_text, text_body
from adapters.http.client import HttpClient
from adapters.http.hosts import HostBusy
from adapters.http.reply import Reply
from adapters.http.request import CALL_TIMEOUT, FILE_TIMEOUT, Request, host_header, locate, reaches, with_query
from adapters.http.rotation import Rotations
from adapters.http.settings import Connection
from adapters.mongo.catalog import Catalog
from adapters.mongo.instances import Instances
from genjin.actions.http import REQUEST_URL, RequestUrl
from genjin.crm.jobs import JOB_EVENT
from genjin.durations import parse_duration
from genjin.errors import ActionError, InvalidInput, PermanentError, RetryableError
from genjin.identity import ref_of
from genjin.jsondata import JsonObject, parse_json, require_plain
from genjin.machine.outcomes import Accepted, NotYet
from genjin.steps.action import ActionStep

_METHODS_THAT_ONLY_READ = ("GET", "HEAD", "OPTIONS")
_MAY_BE_SECRET = re.compile(r"cookie|auth|token|secret|key|session|signature|password|jwt|csrf|location|link|refresh")


class HttpAction[RequestT: RequestUrl](Action[RequestT]):
    def repeatable(self, arguments: RequestT, call: Call) -> bool:
        return True

    async def prepare(self, arguments: RequestT, call: Call) -> NotYet | None:
        arguments.require_workspace(call.workspace)
        if arguments.pointless_argument and not await _published_by_first_release(call):
            raise PermanentError("bad_argument", f"{self.contract.name}: {arguments.pointless_argument}")
        if not arguments.files:
            return None
        wanted = {f"files.{field}": attach_id for field, attach_id in arguments.files.items()}
        return await call.services.get(Attachments).awaited(call.workspace, wanted)

    async def perform(self, arguments: RequestT, call: Call) -> Accepted | NotYet:
        if arguments.method == "DELETE" and arguments.body_type and await _published_by_first_release(call):
            # Its params have always gone in the query. Without them, the DELETE might remove far more.
            arguments = arguments.model_copy(update={"body_type": None})
        connection = connection_of(arguments, call)
        request = await _build(arguments, connection, call)
        with_its_secret = connection if connection and self.uses_secret_of(connection, arguments) else None
        try:
            send = partial(self.send, request, arguments, call)
            result = await call.services.get(Rotations).patiently(call.key, with_its_secret, send)
        except HostBusy as busy:
            return busy.wait()
        except ActionError as error:
            if error.response and connection:
                error.response["body"] = connection.without_secrets(error.response["body"])
            raise
        if isinstance(result, NotYet):
            return result
        summary = {"method": request.method, "host": request.url.host, "status": result["status"]}
        if "bodyError" in result:
            summary["bodyError"] = result["bodyError"]["code"]
        return Accepted(result, summary=summary)

    def uses_secret_of(self, connection: Connection, arguments: RequestT) -> bool:
        return reaches(locate(arguments.url, connection), connection) and bool(connection.secrets)

    async def send(self, request: Request, arguments: RequestT, call: Call) -> JsonObject:
        if arguments.is_file_response:
            attach_id = documents.derived_id(call.workspace, call.key)
            status = await call.services.get(Attachments).download(
                call.workspace, attach_id, request, arguments.expect_type
            )
            return {"status": status, "attachId": str(attach_id)}
        reply, body = await _exchange(request, arguments, call)
        headers = reply.headers
        if call.trigger.type != JOB_EVENT:
            # A flow may save the result in its context, which is in Temporal's history.
            headers = {name: value for name, value in headers.items() if not _MAY_BE_SECRET.search(name)}
        return {"status": reply.status, "headers": headers, **body}


async def _published_by_first_release(call: Call) -> bool:
    """Release 0.1.0 passed over some uses of `bodyType` and `expectType`. For jobs, see `genjin.crm.first_release`."""
    record = None if call.trigger.type == JOB_EVENT else await call.services.get(Instances).as_started(ref_of(call.key))
    if record is None:
        return False
    catalog = call.services.get(Catalog)
    # An action does not know which of the instance's flows its step is in, so it asks of each that has such a step.
    for flow in (await catalog.pinned(record)).flows.values():
        given = {name for step in flow.by_id.values() if isinstance(step, ActionStep) for name in step.arguments}
        if given.isdisjoint({"bodyType", "expectType"}):
            continue
        if (await catalog.version(record.workspace, flow.name, flow.version or 0))["format"] == 1:
            return True
    return False


async def _exchange(request: Request, arguments: RequestUrl, call: Call) -> tuple[Reply, JsonObject]:
    """Once the host has answered with a success, the call is done. Failing it now would get it sent again."""
    succeeded: Reply | None = None
    try:
        async with call.services.get(HttpClient).successful_exchange(request) as reply:
            succeeded = reply
            text = await reply.text()
    except ActionError as error:
        if succeeded is None or (isinstance(error, RetryableError) and request.method in _METHODS_THAT_ONLY_READ):
            raise
        # The body is empty text, not null, so that a flow which reads a field of it fails and does not guess.
        return succeeded, {"body": "", "bodyError": {"code": error.code, "message": error.message}}
    return reply, _body_fields(text, reply, arguments.response_type)


def _body_fields(text: str, reply: Reply, response_type: str | None) -> JsonObject:
    if not text:
        return {"body": None}
    if response_type == "json" or (response_type is None and reply.media_type.endswith(("/json", "+json"))):
        try:
            value = parse_json(text, "the reply")
            require_plain(value, "the reply")
        except InvalidInput as error:
            return {"body": text, "bodyError": {"code": "not_json", "message": str(error)}}
        return {"body": value}
    return {"body": text}


def connection_of(arguments: RequestUrl, call: Call) -> Connection | None:
    if arguments.connection is None:
        return None
    if arguments.connection not in call.settings.connections:
        raise PermanentError(
            "unknown_connection", f"connection: workspace {call.workspace} has none called {arguments.connection}"
        )
    return call.settings.connections[arguments.connection]


async def _build(arguments: RequestUrl, connection: Connection | None, call: Call) -> Request:
    url, params = locate(arguments.url, connection), arguments.merged_params()
    if arguments.params_format == "query":
        url = with_query(url, query_text(params))
    headers = list(arguments.headers.items())
    if connection and reaches(url, connection):
        # A caller's own Host header could hand the secrets to another site behind the same address.
        headers.append(("Host", host_header(url)))
        headers += [(name, value.get_secret_value()) for name, value in connection.headers.items()]
    by_name = {name.lower(): (name, value) for name, value in headers}
    content_type = by_name["content-type"][1] if "content-type" in by_name else None
    default_timeout = FILE_TIMEOUT if arguments.files or arguments.is_file_response else CALL_TIMEOUT
    return Request(
        method=arguments.method,
        url=url,
        headers=dict(by_name.values()),
        body=await _body(arguments, params, content_type, call),
        idempotency_key=call.key,
        timeout_ms=parse_duration(arguments.timeout) if arguments.timeout else default_timeout,
        before_send=call.before_send,
    )


async def _body(arguments: RequestUrl, params: Any, content_type: str | None, call: Call) -> Body | None:
    match arguments.params_format:
        case "query":
            return None if arguments.body is None else text_body(arguments.body, content_type)
        case "json":
            return json_body(params, content_type)
        case "form":
            return form_body(params)
        case "multipart":
            uploads = {
                field: await call.services.get(Attachments).upload(call.workspace, f"files.{field}", attach_id)
                for field, attach_id in arguments.files.items()
            }
            return multipart_body(params, uploads, call.key)


class RequestUrlAction(HttpAction[RequestUrl]):
    contract = REQUEST_URL


ACTION = RequestUrlAction()
