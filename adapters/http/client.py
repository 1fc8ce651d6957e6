"""Calls to the URLs that flows and jobs name: through the address guard, with redirects, and with a limit per host."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from yarl import URL

from adapters.clock import monotonic_ms
from adapters.http.guard import AddressGuard
from adapters.http.hosts import HostLimit
from adapters.http.pool import Disconnected, NotSent, Pool, TimedOut
from adapters.http.reply import Reply
from adapters.http.request import Origin, Request, origin_of
from adapters.services import Service, Services
from adapters.trial import is_trial
from genjin.durations import format_duration
from genjin.errors import ActionError, PermanentError, RetryableError

_MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)


class HttpClient(Service):
    def __init__(self, services: Services) -> None:
        self._settings = services.settings.http
        self.guard = AddressGuard(self._settings.allow, in_trial=is_trial(services.settings))
        self._pool = Pool(guard=self.guard)
        # A host is forgotten when its last call ends.
        self._limits: WeakValueDictionary[Origin, HostLimit] = WeakValueDictionary()

    @asynccontextmanager
    async def exchange(self, request: Request) -> AsyncIterator[Reply]:
        """Yield the last reply after redirects, whatever its status. The deadline covers reading its body."""
        async with self._limit(request.url):
            allowed, began, has_met_a_303 = request.timeout_ms, monotonic_ms(), False
            for _ in range(_MOST_REDIRECTS + 1):
                host = request.url.host
                try:
                    async with self._pool.exchange(request) as reply:
                        if not (
                            request.follows_redirects and reply.status in _REDIRECTS and "location" in reply.headers
                        ):
                            reply.follows_a_303 = has_met_a_303
                            yield reply
                            return
                except NotSent as error:
                    if problem := error.certificate_problem:
                        message = f"the certificate of {host} was refused: {problem}"
                        raise PermanentError("bad_certificate", message) from None
                    raise RetryableError("network", f"could not connect to {host}") from None
                except Disconnected:
                    message = f"the connection to {host} broke before its reply was complete"
                    raise RetryableError("network", message) from None
                except TimedOut:
                    message = f"{host} did not finish within {format_duration(allowed)}"
                    raise RetryableError("timeout", message) from None
                has_met_a_303 |= reply.status == 303
                time_left = allowed - (monotonic_ms() - began)
                request = request.redirected(reply.status, reply.headers["location"], time_left)
        raise PermanentError("too_many_redirects", f"{request.url.host} redirected over {_MOST_REDIRECTS} times")

    @asynccontextmanager
    async def successful_exchange(self, request: Request) -> AsyncIterator[Reply]:
        """Yield a reply whose status is a success. Any error after a reply, the caller's too, gets its `response`."""
        reply: Reply | None = None
        first_error: ActionError | None = None
        try:
            async with self.exchange(request) as reply:
                try:
                    reply.require_success()
                    yield reply
                except ActionError as error:
                    first_error = error
                    await reply.read_excerpt()
                    raise
        except ActionError as last_error:
            # A 404 whose body breaks off, or passes the deadline, is still a 404.
            cause = first_error or last_error
            cause.response = reply.excerpt() if reply else None
            raise cause from None

    def _limit(self, url: URL) -> HostLimit:
        origin = origin_of(url)
        if (limit := self._limits.get(origin)) is None:
            limit = self._limits[origin] = HostLimit(url.host or "", self._settings.per_host)
        return limit

    async def close(self) -> None:
        await self._pool.close()
