"""Reads back and withdraws what was accepted. The receipts are the ledger's, since history can forget an effect."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import stamina

from activities.action import Action, Call
from activities.registry import action_named
from activities.tasks import joining
from activities.tasks.members import outcomes
from adapters.background import report
from adapters.clock import now_ms
from adapters.mongo.ledger import Ledger
from adapters.services import Service, Services
from genjin.durations import HOUR, SECOND
from genjin.errors import ActionError, RetryableError
from genjin.jsondata import JsonObject
from genjin.machine.outcomes import Accepted, Confirmed, Failed, Outcome, Unsettled, Withdrawn, outcome_to_json
from genjin.machine.payloads import EffectRequest

_PATIENTLY = stamina.AsyncRetryingCaller(attempts=3, wait_initial=0.5, wait_jitter=0.5).on(RetryableError)
_SOONEST_AGAIN, _LATEST_AGAIN = 10 * SECOND, 6 * HOUR


class FollowUp(Service):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._ledger = services.get(Ledger)

    async def reported(self, asked: Sequence[tuple[str, bool]]) -> list[tuple[str, JsonObject]]:
        """The new outcomes of messages in tasks. The caller says which it already knows to have been accepted."""
        return [
            (key, outcome_to_json(outcome))
            for key, knows_accepted in asked
            for outcome in outcomes(self._ledger, await self._ledger.get(key), knows_accepted=knows_accepted)
        ]

    async def through_its_task(self, request: EffectRequest) -> Outcome | None:
        """None for an effect that is in no mass-send task."""
        effect = request.effect
        entry = await self._ledger.get(effect.key)
        if not effect.reported and not (entry and entry.member):
            return None
        if request.kind == "withdraw":
            # A request of format 1 gives no reason.
            why = request.why or (("voided" if effect.unwanted else "timeout") if effect.is_accepted else None)
            return await joining.leave(self._services, effect.key, why, knows_accepted=effect.is_accepted)
        # A workflow of format 1 still asks by itself. A later one waits to be woken.
        return self._ledger.open(entry.final) if entry and entry.final else Unsettled(reported=True)

    async def read_back(self, call: Call) -> Outcome:
        outcome = await self._ask(call, lambda action, receipt: action.read_back(receipt, call))
        if isinstance(outcome, Failed) and outcome.kind != "permanent":
            return Unsettled()
        if not isinstance(outcome, Unsettled):
            await self._ledger.conclude(call.key, outcome)
        return outcome

    async def withdraw(self, call: Call, answer: str | None = None) -> Outcome:
        """Take the effect back. If that fails, it stays in the ledger, and the reconciler tries again."""
        outcome = await self._ask(call, lambda action, receipt: _PATIENTLY(action.withdraw, receipt, call, answer))
        if isinstance(outcome, Confirmed | Withdrawn):
            await self._ledger.conclude(call.key, outcome)
            return outcome
        if entry := await self._ledger.get(call.key):
            gap = min(max((now_ms() - entry.claimed_at) // 100, _SOONEST_AGAIN), _LATEST_AGAIN)
            await self._ledger.withdraw_at(call.key, now_ms() + gap)
        if not isinstance(outcome, Failed):
            return outcome
        return Failed("retryable", outcome.code, f"not withdrawn so far, and genjin keeps trying: {outcome.message}")

    async def _ask(self, call: Call, ask: Callable[[Action[Any], JsonObject], Awaitable[Outcome]]) -> Outcome:
        entry = await self._ledger.get(call.key)
        if entry is None or entry.state != "accepted":
            return Unsettled()
        if entry.final:
            return self._ledger.open(entry.final)
        accepted = self._ledger.open(entry.outcome)
        assert isinstance(accepted, Accepted)
        try:
            return await ask(action_named(entry.action), accepted.receipt or {})
        except ActionError as error:
            return Failed.of(error)
        except Exception as error:
            report("action.crashed", error, action=entry.action)
            return Failed("retryable", "crashed", f"{entry.action} raised {type(error).__name__}")
