"""The actions that call a URL."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, SecretStr, model_validator

from genjin.actions.contract import Contract
from genjin.actions.crm import CrmArguments, Id
from genjin.durations import MINUTE, Duration, format_duration, parse_duration
from genjin.errors import InvalidInput
from genjin.jsondata import JsonObject, parse_json, require_plain, to_text
from genjin.model import Model

Method = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
BodyType = Literal["json", "form", "multipart"]

METHODS_WITHOUT_BODY = ("GET", "HEAD", "DELETE")
"""Their params go in the query. Only DELETE can have a body, and only when its arguments ask for one."""
LONGEST_TIMEOUT = 30 * MINUTE
DIALOGFLOW_SCOPE = "https://www.googleapis.com/auth/dialogflow"

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e\xa0-\xff]*")
_BODY_TYPES: dict[str, BodyType] = {"application/x-www-form-urlencoded": "form", "multipart/form-data": "multipart"}


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def scalar_text(value: object) -> str:
    """A JSON value as a query, a form or a header spells it."""
    if value is None or isinstance(value, str):
        return value or ""
    return to_text(value).removesuffix(".0")


def require_header(name: str, value: str) -> None:
    if not _HEADER_NAME.fullmatch(name):
        raise InvalidInput("a header's name holds only letters, digits and marks such as - and _")
    if not _HEADER_VALUE.fullmatch(value):
        raise InvalidInput(f"the value of {name} holds a line break or a character outside Latin-1: percent-encode it")


def _header_texts(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    return {
        name: value if isinstance(value, dict | list) else scalar_text(value)
        for name, value in given.items()
        if value is not None
    }


def _sendable(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        require_header(name, value)
    return headers


def _within_bounds(timeout: str) -> str:
    if not 0 < parse_duration(timeout) <= LONGEST_TIMEOUT:
        raise InvalidInput(f"a timeout is above zero, and at most {format_duration(LONGEST_TIMEOUT)}")
    return timeout


def _upper(given: Any) -> Any:
    return given.strip().upper() if isinstance(given, str) else given


def _text_only(given: Any) -> Any:
    if not isinstance(given, str):
        raise InvalidInput("a raw body is text: use params to send JSON")
    return given


def _words(given: Any) -> Any:
    return given.replace(",", " ").split() if isinstance(given, str) else given


Words = Annotated[list[str], BeforeValidator(_words, json_schema_input_type=str | list[str])]
Headers = Annotated[
    dict[str, str],
    BeforeValidator(_header_texts, json_schema_input_type=dict[str, str | float | bool | None]),
    AfterValidator(_sendable),
]


class RequestUrl(CrmArguments):
    url: str = Field(default="", repr=False)
    """An http or https URL; with `connection`, a path under its base URL will do."""
    method: Annotated[Method, BeforeValidator(_upper)] = "GET"
    headers: Headers = Field(default_factory=dict, repr=False)
    params: JsonObject = Field(default_factory=dict, repr=False)
    """The body. They go in the query instead for GET and HEAD, for DELETE with no `bodyType`, and beside `body`."""
    params_raw: str = Field(default="", repr=False)
    """JSON text, laid over `params`."""
    body: Annotated[str, BeforeValidator(_text_only)] | None = Field(default=None, repr=False)
    """Text to send as it is, such as XML. A Content-Type header gives its type and charset."""
    body_type: BodyType | None = None
    """Default: multipart with `files`, else what a Content-Type header names, else json."""
    files: dict[str, Id] = Field(default_factory=dict)
    """The attachment to upload in each field."""
    response_type: Literal["json", "text"] | None = None
    """How to read the reply. Default: as JSON if its Content-Type says so, else as text."""
    is_file_response: bool = False
    """Store the response as an attachment."""
    expect_type: Words = Field(default_factory=list)
    """The media types that a file response may have, such as application/pdf or image/*."""
    connection: Id | None = None
    """The name of a connection in the workspace's settings."""
    timeout: Annotated[Duration, AfterValidator(_within_bounds)] | None = None
    """For one whole attempt. Default: 30s, or 10m with a file."""

    @property
    def content_type(self) -> str | None:
        """What the `headers` say of the body."""
        return {name.lower(): value for name, value in self.headers.items()}.get("content-type")

    @property
    def params_format(self) -> BodyType | Literal["query"]:
        """How the params are sent."""
        if self.body is not None or self.method in ("GET", "HEAD"):
            return "query"
        if self.body_type or self.files:
            return self.body_type or "multipart"
        # A JSON value that is not an object has no form in a query.
        if self.method == "DELETE" and self.params_raw.strip()[:1] in ("", "{"):
            return "query"
        return _BODY_TYPES.get(media_type(self.content_type or ""), "json")

    def merged_params(self) -> Any:
        if not self.params_raw.strip():
            return self.params
        raw = parse_json(self.params_raw, "paramsRaw")
        if isinstance(raw, dict):
            return self.params | raw
        if self.params or self.params_format != "json":
            raise InvalidInput("paramsRaw holds a JSON object, unless it is the whole of a JSON body")
        return raw

    @property
    def pointless_argument(self) -> str | None:
        """Why an argument can have no effect. Flows that were published by release 0.1.0 may have such a one."""
        # A query is a form, so `bodyType: form` can be obeyed with any method.
        if self.body_type in ("json", "multipart") and self.method in ("GET", "HEAD"):
            return f"{self.method} has no body: bodyType needs a method such as POST"
        if self.expect_type and not self.is_file_response:
            return "expectType checks a file, so it needs isFileResponse"
        return None

    @model_validator(mode="after")
    def _every_argument_can_be_obeyed(self) -> Self:
        if not self.url.strip() and not self.connection:
            raise InvalidInput("url is required")
        if (self.files or self.body is not None) and self.method in ("GET", "HEAD"):
            raise InvalidInput(f"{self.method} has no body: body and files need a method such as POST")
        if self.body is not None and (self.body_type or self.files):
            raise InvalidInput("body is sent as it is, so leave out bodyType and files")
        if self.files and self.params_format != "multipart":
            raise InvalidInput("files need bodyType multipart")
        if self.response_type and self.is_file_response:
            raise InvalidInput("give responseType or isFileResponse, not both")
        require_plain(self.merged_params(), "params")
        return self


class ServiceAccount(Model):
    """The fields of Google's key file that genjin uses. The rest of the file may be left in."""

    model_config = ConfigDict(extra="ignore", alias_generator=None)

    client_email: str
    private_key: SecretStr
    private_key_id: str | None = None
    token_uri: str = "https://oauth2.googleapis.com/token"
    subject: str | None = None
    """The user to act for, under domain-wide delegation."""


class AuthorizedRequestUrl(RequestUrl):
    credentials: ServiceAccount | None = Field(default=None, repr=False)
    """A service account, where `connection` holds none."""
    scopes: Words = Field(default=[DIALOGFLOW_SCOPE], min_length=1)

    @model_validator(mode="after")
    def _has_an_account(self) -> Self:
        if not self.credentials and not self.connection:
            raise InvalidInput("give a connection that holds a service account, or credentials")
        return self


REQUEST_URL = Contract(name="requestUrl", arguments=RequestUrl, http_call=True)
AUTHORIZED_REQUEST_URL = Contract(name="authorizedRequestUrl", arguments=AuthorizedRequestUrl, http_call=True)
