"""While a secret is being changed, the target and genjin do not learn of the new one at the same moment.

A call whose secret is refused has done nothing. So it waits, without using up attempts, and is made again.
"""

from collections.abc import Awaitable, Callable

from cachetools import LRUCache, TTLCache

from adapters.clock import monotonic_ms
from adapters.http.reply import SecretRefused
from adapters.http.settings import LONGEST_GRACE, Connection
from adapters.services import Service, Services
from genjin.durations import SECOND, parse_duration
from genjin.machine.outcomes import NotYet

_SHORTEST_WAIT, _LONGEST_WAIT = SECOND, 30 * SECOND
_MOST_REMEMBERED = 100_000
# Each worker times the grace by itself. This count ends the wait of a call that every worker keeps forgetting.
_MOST_WAITS = 1000


class Rotations(Service):
    def __init__(self, services: Services) -> None:
        self._first_refused = TTLCache[tuple[str, str], int](_MOST_REMEMBERED, 2 * LONGEST_GRACE, monotonic_ms)
        self._last_accepted = LRUCache[str, int](_MOST_REMEMBERED)

    async def patiently[ResultT](
        self, key: str, connection: Connection | None, send: Callable[[], Awaitable[ResultT]]
    ) -> ResultT | NotYet:
        """`connection` is the one whose secret the call carries, if any, and `key` is the same on every attempt."""
        if connection is None:
            return await send()
        secret, began = connection.fingerprint, monotonic_ms()
        last_accepted = self._last_accepted.get(secret, 0)
        try:
            result = await send()
        except SecretRefused as error:
            first_refused = self._first_refused.setdefault((key, secret), monotonic_ms())
            waited = monotonic_ms() - first_refused
            time_left = parse_duration(connection.rotation_grace) - waited
            # Hosts also answer 403 to a good secret. One is good if it got a token, or has worked for a later call.
            is_good = connection.service_account is not None or last_accepted > first_refused
            if time_left <= 0 or (error.code == "http_403" and is_good):
                del self._first_refused[key, secret]
                raise
            wait = min(max(waited, _SHORTEST_WAIT), _LONGEST_WAIT, time_left)
            return NotYet(error.code, f"the connection's secret to be accepted ({error.message})", wait, _MOST_WAITS)
        self._last_accepted[secret] = max(began, self._last_accepted.get(secret, 0))
        return result
