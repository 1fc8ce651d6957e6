"""What an action implements. The gate and the ledger around it are in `activities.effects`."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from pydantic import BaseModel

from adapters.mongo.ledger import Claim
from adapters.services import Services
from adapters.settings import WorkspaceSettings
from genjin.actions.contract import Contract
from genjin.durations import HOUR
from genjin.events import Event
from genjin.jsondata import JsonObject
from genjin.machine.outcomes import Accepted, Confirmed, NotYet, Outcome, Unsettled, Withdrawn
from genjin.machine.state import Cause


class RefusedAtTheGate(Exception):
    """Raised by `Call.before_send`. An action lets it pass: the request was not sent."""


async def _go_ahead() -> None:
    pass


@dataclass(frozen=True, slots=True, kw_only=True)
class Call:
    services: Services
    workspace: str
    instance: str
    key: str
    """The same on every attempt of one visit to a step: 32 characters from `0-9a-f-`."""
    trigger: Event
    """The event that started the instance. For a CRM job, an event with no data."""
    before_send: Callable[[], Awaitable[None]] = _go_ahead
    """To await with the connection in hand, just before each request. It raises if the gate now refuses."""
    cause: Cause | None = None
    """For an action that raises an event: what led to this step."""
    claim: Claim | None = None
    """During an attempt."""

    def ungated(self) -> Call:
        """For requests that only read."""
        return replace(self, before_send=_go_ahead)

    @property
    def settings(self) -> WorkspaceSettings:
        return self.services.settings.workspace(self.workspace)


class Action[ArgumentsT: BaseModel](ABC):
    """Any method reports a failure by raising an `ActionError`."""

    contract: Contract[ArgumentsT]

    def repeatable(self, arguments: ArgumentsT, call: Call) -> bool:
        """Whether a second `perform` under the same key leaves one effect."""
        return False

    def deadline(self, timeout: int) -> int:
        """How long one attempt may take, given the step's `timeout`. Each call has a shorter deadline of its own."""
        return HOUR

    async def prepare(self, arguments: ArgumentsT, call: Call) -> NotYet | None:
        """Do slow, harmless work (tokens, uploads, rate limits), so that the send follows the last check closely."""
        return None

    @abstractmethod
    async def perform(self, arguments: ArgumentsT, call: Call) -> Outcome: ...

    async def recover(self, arguments: ArgumentsT, call: Call, claimed_at: int) -> Accepted | None:
        """Look for the effect of a `perform` whose answer was lost. None leaves the outcome unknown."""
        return None

    async def read_back(self, receipt: JsonObject, call: Call) -> Confirmed | Unsettled:
        """A `PermanentError` means that the effect failed for good; after any other error it is read again."""
        return Unsettled()

    async def withdraw(self, receipt: JsonObject, call: Call, answer: str | None) -> Withdrawn | Confirmed:
        """Stop an outstanding effect; `Confirmed` if it had happened already. Safe to repeat.

        `answer` is given when a question is closed because it was answered.
        """
        return Withdrawn()
