"""A request and its URL, and what remains of a request after a redirect."""

import base64
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import quote

from yarl import URL

from adapters.http.bodies import Body
from adapters.http.settings import Connection
from genjin.actions.http import require_header
from genjin.durations import MINUTE, SECOND
from genjin.errors import InvalidInput, PermanentError

Origin = tuple[str, str | None, int | None]
BeforeSend = Callable[[], Awaitable[None]]

CALL_TIMEOUT = 30 * SECOND
FILE_TIMEOUT = 10 * MINUTE

# These headers describe how the bytes are sent, which only genjin knows. A caller's own values are dropped.
_FRAMING = {"content-length", "transfer-encoding", "connection", "accept-encoding", "expect", "upgrade", "te"}
_LONGEST_URL = 65536
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")
_HOST = re.compile(r"[\w.:-]+", re.ASCII)
# Browsers leave these unescaped. `%` is among them, so that what is already escaped keeps its bytes.
_SAFE_IN_PATH = "!$%&'()*+,/:;=@[\\]^|"
_SAFE_IN_QUERY = _SAFE_IN_PATH + "?`{}"


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Request:
    method: str
    url: URL
    headers: Mapping[str, str] = field(default_factory=dict)
    """Sent only to the URL's origin. If two names differ only in case, the later one wins."""
    body: Body | None = None
    idempotency_key: str | None = None
    timeout_ms: int = CALL_TIMEOUT
    follows_redirects: bool = True
    before_send: BeforeSend | None = None
    """Awaited with the connection in hand, just before the first byte is written. If it raises, nothing is sent."""

    def head(self) -> bytes:
        """The request line and the headers."""
        url = self.url
        pairs = [("Host", host_header(url)), ("User-Agent", "genjin"), ("Accept", "*/*"), ("Accept-Encoding", "gzip")]
        if self.idempotency_key:
            pairs.append(("Idempotency-Key", self.idempotency_key))
        if url.raw_user or url.raw_password:
            login = base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
            pairs.append(("Authorization", f"Basic {login}"))
        pairs += [_checked(name, value) for name, value in self.headers.items() if name.lower() not in _FRAMING]
        if self.body:
            pairs += [_checked("Content-Type", self.body.content_type), ("Content-Length", str(self.body.size))]
        lines = {name.lower(): f"{name}: {value}\r\n" for name, value in pairs}
        return f"{self.method} {url.raw_path_qs} HTTP/1.1\r\n{''.join(lines.values())}\r\n".encode("latin-1")

    def redirected(self, status: int, location: str, timeout_ms: int) -> Request:
        url = read_url(location, "the redirect's target", base=self.url)
        headers = self.headers if origin_of(url) == origin_of(self.url) else {}
        # The call has begun, so it is too late for `before_send` to stop it.
        request = replace(self, url=url, headers=headers, timeout_ms=timeout_ms, before_send=None)
        # Only 303 says that the host has acted. Any other POST would be lost as a GET, and yet seem to succeed.
        if status == 303 and self.method != "HEAD":
            return replace(request, method="GET", body=None)
        return request


def _checked(name: str, value: str) -> tuple[str, str]:
    value = value.strip()
    try:
        require_header(name, value)
    except InvalidInput as error:
        raise PermanentError("bad_request", str(error)) from None
    return name, value


def origin_of(url: URL) -> Origin:
    return url.scheme, url.raw_host, url.port


def host_header(url: URL) -> str:
    return url.host_port_subcomponent or ""


def read_url(text: str, what: str, *, base: URL | None = None) -> URL:
    """Escapes only what cannot be sent as it is. A URL may be signed, so its other bytes must not change."""
    text = text.strip()
    try:
        given = URL(text, encoded=True)
        given = base.join(given) if base else given
        # Parsing the origin by itself puts the host in lower case and in ASCII.
        origin = URL(f"{given.scheme}://{given.raw_authority}")
        path, query = quote(given.raw_path, _SAFE_IN_PATH), quote(given.raw_query_string, _SAFE_IN_QUERY)
        url = origin.join(URL.build(path=path, query_string=query, encoded=True))
        usable = url.scheme in ("http", "https") and url.host and url.port and _HOST.fullmatch(url.raw_host or "")
    except ValueError:
        usable = None
    if not usable or len(text) > _LONGEST_URL or _CONTROL_CHARACTER.search(text):
        raise PermanentError("bad_url", f"{what} is not a valid http or https URL")
    return url


def locate(text: str, connection: Connection | None) -> URL:
    """A URL that names no scheme lies under the connection's base URL."""
    text = text.strip()
    if not connection or not connection.base_url or "://" in text.partition("?")[0]:
        return read_url(text, "url")
    base, _, base_query = connection.base_url.partition("?")
    joined = f"{base.rstrip('/')}/{text.lstrip('/')}" if text.partition("?")[0] else base + text
    return with_query(read_url(joined, "url"), quote(base_query, _SAFE_IN_QUERY))


def reaches(url: URL, connection: Connection) -> bool:
    """Whether the connection's secrets may go to this URL."""
    return bool(connection.base_url and origin_of(url) == origin_of(read_url(connection.base_url, "base_url")))


def with_query(url: URL, added: str) -> URL:
    """Append to the URL's own query, which keeps its bytes."""
    if not added:
        return url
    query = "&".join(filter(None, (url.raw_query_string, added)))
    if len(query) > _LONGEST_URL:
        raise PermanentError("bad_url", "params make the URL too long: send them in the body of a POST")
    return URL.build(
        scheme=url.scheme, authority=url.raw_authority, path=url.raw_path, query_string=query, encoded=True
    )
