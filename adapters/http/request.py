"""A request as the client sends it, and what is left of it after a redirect."""

import base64
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field, replace

import httpx

from adapters.http.bodies import Body, query_text
from adapters.http.settings import Connection
from genjin.actions.http import METHODS_WITHOUT_BODY
from genjin.durations import MINUTE, SECOND
from genjin.errors import PermanentError
from genjin.jsondata import JsonObject

Origin = tuple[str, bytes, int | None]

CALL_TIMEOUT = 30 * SECOND
FILE_TIMEOUT = 10 * MINUTE

# These describe the bytes on the wire, which only the client knows.
_FRAMING = ("content-length", "transfer-encoding", "connection", "accept-encoding", "expect", "upgrade", "te")


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Request:
    method: str
    url: httpx.URL
    headers: Mapping[str, str] = field(default_factory=dict)
    """For the URL's origin alone. Of two that differ only in case, the later wins."""
    body: Body | None = None
    idempotency_key: str | None = None
    timeout_ms: int = CALL_TIMEOUT
    follows_redirects: bool = True

    def wire_headers(self) -> list[tuple[bytes, bytes]]:
        pairs = [("Host", self.url.netloc.decode()), ("User-Agent", "genjin"), ("Accept", "*/*")]
        if self.idempotency_key:
            pairs.append(("Idempotency-Key", self.idempotency_key))
        if self.url.userinfo:
            login = base64.b64encode(f"{self.url.username}:{self.url.password}".encode()).decode()
            pairs.append(("Authorization", f"Basic {login}"))
        pairs += [(name, value.strip()) for name, value in self.headers.items() if name.lower() not in _FRAMING]
        pairs.append(("Accept-Encoding", "gzip"))
        if self.body:
            pairs += [("Content-Type", self.body.content_type.strip()), ("Content-Length", str(self.body.size))]
        return list({name.lower(): (name.encode(), value.encode("latin-1")) for name, value in pairs}.values())

    def content(self) -> bytes | AsyncIterator[bytes] | None:
        return self.body.content() if self.body else None

    def redirected(self, status: int, location: str) -> "Request":
        url = read_url(location, "the redirect's target", base=self.url)
        request = replace(self, url=url, headers=self.headers if origin_of(url) == origin_of(self.url) else {})
        # Only 303 says that the call was taken. Turning any other POST into a GET would lose it, and look like success.
        if status == 303 and self.method != "HEAD":
            return replace(request, method="GET", body=None)
        return request


def origin_of(url: httpx.URL) -> Origin:
    return url.scheme, url.raw_host, url.port


def read_url(text: str, what: str, *, base: httpx.URL | None = None) -> httpx.URL:
    try:
        url = base.join(text) if base else httpx.URL(text.strip())
        usable = url.scheme in ("http", "https") and url.host and 0 < (80 if url.port is None else url.port) < 65536
    except (httpx.InvalidURL, ValueError):
        usable = False
    if not usable or b"%" in url.raw_host:
        raise PermanentError("bad_url", f"{what} is not a valid http or https URL")
    return url


def locate(text: str, connection: Connection | None) -> httpx.URL:
    """A URL that names no scheme lies under the connection's base URL."""
    text = text.strip()
    if not connection or not connection.base_url or "://" in text.partition("?")[0]:
        return read_url(text, "url")
    base, _, base_query = connection.base_url.partition("?")
    joined = f"{base.rstrip('/')}/{text.lstrip('/')}" if text.partition("?")[0] else base + text
    return _with_query(read_url(joined, "url"), base_query)


def reaches(url: httpx.URL, connection: Connection) -> bool:
    """Whether the connection's secrets may go to this URL."""
    return bool(connection.base_url and origin_of(url) == origin_of(read_url(connection.base_url, "base_url")))


def with_params(url: httpx.URL, method: str, params: JsonObject) -> httpx.URL:
    return _with_query(url, query_text(params)) if method in METHODS_WITHOUT_BODY else url


def _with_query(url: httpx.URL, added: str) -> httpx.URL:
    """The URL's own query keeps its bytes: it may be signed."""
    if not added:
        return url
    try:
        return url.copy_with(query=b"&".join(filter(None, (url.query, added.encode()))))
    except httpx.InvalidURL:
        raise PermanentError("bad_url", "params make the URL too long: send them in the body of a POST") from None
