"""What stands in for everything outside the interpreter: the customers, the gate's holds, and each action's result."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import AfterValidator, model_validator

from genjin.actions.catalog import contracts, traits
from genjin.actions.wecom import outstanding_route
from genjin.durations import Duration, parse_duration
from genjin.errors import ErrorKind, InvalidInput, PermanentError
from genjin.events import Event
from genjin.jsondata import JsonObject
from genjin.language.holds import MessageCap
from genjin.machine import gate
from genjin.machine.emitting import emitted_event
from genjin.machine.outcomes import Accepted, Confirmed, Failed, Held, Skipped
from genjin.machine.state import Effect
from genjin.model import Model
from genjin.simulator.customers import MemoryCustomers
from genjin.simulator.entry import Entry
from genjin.simulator.usual_results import usual_result

NEVER = "never"
EVERY_FLOW = "all"


def _duration_or_never(text: str) -> str:
    if text != NEVER:
        parse_duration(text)
    return text


class Result(Model):
    """What one attempt comes to."""

    ok: Any = None
    confirm_after: Annotated[Duration | str, AfterValidator(_duration_or_never)] = "0s"
    error: ErrorKind | None = None
    code: str = "simulated"
    message: str = "the test said so"

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if self.error and self.model_fields_set & {"ok", "confirm_after"}:
            raise InvalidInput("a result is either `error`, or `ok` with `confirmAfter`")
        if not self.error and self.model_fields_set & {"code", "message"}:
            raise InvalidInput("`code` and `message` describe an error: add `error: permanent`, retryable or unknown")
        return self


@dataclass(frozen=True, slots=True)
class Reply:
    outcome: Accepted | Failed
    arguments: JsonObject
    confirmation: tuple[int, Confirmed] | None = None
    """How long after acceptance the result is seen."""
    raised: Event | None = None


def _raised_by(effect: Effect, now: int) -> Event | None:
    given = effect.arguments
    if not traits(effect.action).raises_event or given.get("queue"):
        return None
    return emitted_event(given["type"], given.get("data", {}), key=effect.key, cause=effect.cause, now=now)


class World:
    def __init__(
        self,
        *,
        zone: str,
        cap: MessageCap | None = None,
        results: Mapping[str, Sequence[Result]] | None = None,
        customers: MemoryCustomers | None = None,
    ) -> None:
        self.zone = zone
        self.customers = customers or MemoryCustomers(zone=zone, frozen=True)
        self.paused: set[str] = set()
        self._cap = cap
        self._results = results or {}
        self._usual = Result()
        self._attempts: Counter[tuple[int, str]] = Counter()
        self._sent: dict[str, list[int]] = {}

    def is_paused(self, flow: str) -> bool:
        return flow in self.paused or EVERY_FLOW in self.paused

    def hold(self, entry: Entry, effect: Effect, now: int) -> Held | Skipped | None:
        trigger = entry.machine.state.trigger.data
        addressed = gate.addressed_customer(effect, trigger)
        customer = gate.capped_customer(effect, trigger) if self._cap else None
        facts = gate.Facts(
            now=now,
            zone=self.zone,
            paused=self.is_paused(entry.definition.flow.name),
            opted_out=addressed is not None and self.customers.has_opted_out(addressed),
            cap=self._cap if customer else None,
            recent_sends=self._sent.get(customer or "", ()),
        )
        return gate.hold(effect, facts)

    def perform(self, entry: Entry, effect: Effect, now: int) -> Reply:
        contract, trigger = contracts()[effect.action], entry.machine.state.trigger
        arguments = contract.with_defaults(effect.arguments, trigger.data)
        result = self._next_result(entry, effect)
        try:
            read = contract.read(effect.arguments, trigger.data)
            raised = _raised_by(effect, now) or (None if result.error else self.customers.take_action(read, now))
        except PermanentError as error:
            return Reply(Failed.of(error), arguments)
        if self._cap and result.error in (None, "unknown") and (customer := gate.capped_customer(effect, trigger.data)):
            self._sent[customer] = [*self._sent.get(customer, ()), now][-self._cap.count :]
        if result.error:
            return Reply(Failed(result.error, result.code, result.message), arguments)
        value = usual_result(effect.action, arguments) if result.ok in (None, {}) else result.ok
        if not contract.confirmable:
            return Reply(Accepted(value), arguments, raised=raised)
        asks = contract.question
        outstanding = asks or (contract.customer_message and outstanding_route(effect.arguments, trigger.source))
        accepted = Accepted({} if asks else value, receipt={}, outstanding=outstanding)
        if result.confirm_after == NEVER or (asks and parse_duration(result.confirm_after) > effect.timeout):
            return Reply(accepted, arguments, raised=raised)
        return Reply(accepted, arguments, (parse_duration(result.confirm_after), Confirmed(value)), raised)

    def _next_result(self, entry: Entry, effect: Effect) -> Result:
        place = f"{effect.flow}/{effect.step}"
        if not (results := self._results.get(place) or self._results.get(effect.step)):
            return self._usual
        self._attempts[entry.number, place] += 1
        return results[min(self._attempts[entry.number, place], len(results)) - 1]
