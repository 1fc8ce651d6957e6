"""WeCom's limits on calls. Each API is counted by itself."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from cli.sandbox.answers import require
from genjin.durations import HOUR, MINUTE
from genjin.jsondata import JsonObject

# WeCom does not say how many calls may run at once. Zero is no limit.
_USUAL = {"per_minute": 10_000, "per_hour": 150_000, "parallel": 0, "latency_ms": 0}
_OUTSIDE_THE_USUAL_RATES = {"message/send", "auth/getuserinfo"}
# For the calls that may not change one record twice at once, the fields that name the record.
_RECORD_FIELDS = {
    "externalcontact/mark_tag": ("userid", "external_userid"),
    "externalcontact/resigned/transfer_customer": ("takeover_userid",),
}


class CallLimits:
    def __init__(self) -> None:
        self._changed: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._times: defaultdict[str, list[int]] = defaultdict(list)
        self._blocked_until: dict[str, int] = {}
        self._running: Counter[str] = Counter()
        self._records_in_use: set[tuple[str, ...]] = set()

    def change(self, path: str, limits: dict[str, int]) -> None:
        self._changed[path] |= limits

    def reset(self) -> None:
        self._changed.clear()
        self._blocked_until.clear()

    def of(self, path: str) -> dict[str, int]:
        exempt = {"per_minute": 0, "per_hour": 0} if path in _OUTSIDE_THE_USUAL_RATES else {}
        return _USUAL | self._changed["*"] | exempt | self._changed[path]

    @contextmanager
    def admitted(self, path: str, body: JsonObject, now: int) -> Iterator[None]:
        """Refuses the call, or counts it as running for the length of the block."""
        limits = self.of(path)
        record = (path, *(str(body.get(name)) for name in _RECORD_FIELDS.get(path, ())))
        require(not limits["parallel"] or self._running[path] < limits["parallel"], 45033)
        require(path not in _RECORD_FIELDS or record not in self._records_in_use, 45035)
        self._count(path, {MINUTE: limits["per_minute"], HOUR: limits["per_hour"]}, now)
        self._running[path] += 1
        self._records_in_use.add(record)
        try:
            yield
        finally:
            self._running[path] -= 1
            self._records_in_use.discard(record)

    def _count(self, path: str, most_by_period: dict[int, int], now: int) -> None:
        """A call over a limit blocks the API for the whole of that limit's period."""
        times = self._times[path]
        require(self._blocked_until.get(path, 0) <= now, 45009)
        if full := [per for per, most in most_by_period.items() if 0 < most <= len(times) and times[-most] > now - per]:
            self._blocked_until[path] = now + max(full)
        require(not full, 45009)
        times.append(now)
