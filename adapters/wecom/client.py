"""JSON calls to WeCom and to the gateway. Their addresses come from the settings, so only a trial guards them."""

import asyncio
from collections import defaultdict
from typing import Literal

from adapters.clock import timeout
from adapters.http.guard import AddressGuard
from adapters.http.pool import Disconnected, NotSent, Pool, TimedOut
from adapters.http.reply import Reply
from adapters.http.request import Origin, Request, origin_of
from adapters.services import Service, Services
from adapters.trial import is_trial
from adapters.wecom.errcodes import NeedsAdmin
from genjin import limits
from genjin.durations import SECOND, format_duration
from genjin.errors import ActionError, InvalidInput, RetryableError, UnknownOutcome
from genjin.jsondata import JsonObject, decode_text, parse_json

CallGroup = Literal["welcomes", "uploads", "others"]

_MOST_OPEN_CALLS = 32
_LONGEST_WAIT_FOR_A_SLOT = 15 * SECOND
# A welcome code lasts 20 seconds, so a failure to connect must leave time for another attempt.
_CONNECT_TIMEOUT = 5 * SECOND


class WeComClient(Service):
    """Each group of calls has its own slots on each host, so that a welcome never queues behind other calls."""

    def __init__(self, services: Services) -> None:
        guard = AddressGuard(services.settings.http.allow, in_trial=True) if is_trial(services.settings) else None
        # Sharing `HttpClient`'s connections would let a flow's URL reach a private host without meeting the guard.
        self._pool = Pool(guard=guard, connect_timeout_ms=_CONNECT_TIMEOUT)
        self._slots: defaultdict[tuple[Origin, CallGroup], asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_MOST_OPEN_CALLS)
        )

    async def ask(self, request: Request, *, peer: str, repeatable: bool, group: CallGroup = "others") -> JsonObject:
        """`peer` names the other side in errors. A lost answer is `UnknownOutcome`, unless the call is repeatable."""
        lost = RetryableError if repeatable else UnknownOutcome
        slots = self._slots[origin_of(request.url), group]
        await _take_slot(slots, peer)
        try:
            async with self._pool.exchange(request) as reply:
                return await _answer(reply, peer, lost)
        except NotSent:
            message = f"cannot connect to {peer}: check the network, its certificate and its address"
            raise RetryableError("unreachable", message) from None
        except TimedOut:
            raise lost("timeout", f"{peer} did not answer within {format_duration(request.timeout_ms)}") from None
        except Disconnected:
            raise lost("disconnected", f"the connection to {peer} broke before its answer") from None
        finally:
            slots.release()

    async def close(self) -> None:
        await self._pool.close()


async def _take_slot(slots: asyncio.Semaphore, peer: str) -> None:
    if not slots.locked():
        await slots.acquire()
        return
    try:
        async with timeout(_LONGEST_WAIT_FOR_A_SLOT):
            await slots.acquire()
    except TimeoutError:
        raise RetryableError("busy", f"every connection to {peer} is in use") from None


async def _answer(reply: Reply, peer: str, lost: type[ActionError]) -> JsonObject:
    status = reply.status
    if status >= 500:
        raise lost(f"http_{status}", f"{peer} answered HTTP {status}")
    if status in (408, 429):
        raise RetryableError(f"http_{status}", f"{peer} answered HTTP {status}")
    if status >= 300:
        raise NeedsAdmin(f"http_{status}", f"{peer} answered HTTP {status}: check its table in the settings")
    try:
        answer = parse_json(decode_text(await reply.content(limits.RESPONSE_BYTES)), "the answer")
    except ActionError as error:
        raise lost("bad_answer", error.message) from None
    except InvalidInput:
        answer = None
    if not isinstance(answer, dict):
        raise lost("bad_answer", f"the answer from {peer} is not a JSON object")
    return answer
