"""What an action, a read-back or a withdrawal came to. These are values, so that one retry policy decides."""

from dataclasses import dataclass, field, fields
from typing import Any, get_args

from genjin.errors import ActionError, ErrorKind
from genjin.jsondata import JsonObject


@dataclass(frozen=True, slots=True)
class Accepted:
    """The far side took the call. That is not proof of delivery."""

    result: Any = field(default_factory=dict)
    summary: JsonObject | None = None
    """What the trace and history show in place of a result that is large or may hold secrets."""
    receipt: JsonObject | None = None
    """What a read-back or a withdrawal needs. It is kept in the ledger alone."""
    outstanding: bool = False
    """It can still take effect later, as an unsent task can, so it is watched and withdrawn."""
    reported: bool = False
    """The instance is woken when something comes of it, and need not read it back."""
    at: int | None = None
    """When it was accepted, if the instance may learn of it much later."""


@dataclass(frozen=True, slots=True)
class Queued:
    """Its task is being made. The instance is woken when something comes of that."""


@dataclass(frozen=True, slots=True)
class Returned:
    """It has left the queue for a task with nothing done. The step decides again whether to ask for it."""


@dataclass(frozen=True, slots=True)
class Confirmed:
    """The result was seen."""

    result: Any = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Failed:
    kind: ErrorKind
    code: str
    message: str
    retry_after_ms: int | None = None
    response: JsonObject | None = field(default=None, repr=False)
    """What the far side answered. It may hold secrets, so it is kept in the ledger alone."""

    @classmethod
    def of(cls, error: ActionError) -> Failed:
        return cls(error.kind, error.code, error.message, error.retry_after_ms, error.response)


@dataclass(frozen=True, slots=True)
class NotYet:
    """Nothing was done, because something that the action needs is on its way. It uses up no attempt."""

    code: str
    message: str
    after_ms: int
    checks: int
    """This many in a row are a permanent error."""


@dataclass(frozen=True, slots=True)
class Held:
    """The gate did not let the action through: a send window, the message cap or a pause."""

    reason: str
    until: int | None = None


@dataclass(frozen=True, slots=True)
class Skipped:
    """The gate will not let the message through, and the flow goes on without it."""

    reason: str


@dataclass(frozen=True, slots=True)
class Unsettled:
    """A read-back saw no result so far."""

    reported: bool = False
    """From now on the instance is woken when there is one."""


@dataclass(frozen=True, slots=True)
class Withdrawn:
    """It can no longer take effect."""

    reason: str | None = None
    """Why, if it was not the instance that asked."""


Outcome = Accepted | Queued | Returned | Confirmed | Failed | NotYet | Held | Skipped | Unsettled | Withdrawn

_BY_NAME: dict[str, type[Outcome]] = {kind.__name__: kind for kind in get_args(Outcome)}


def outcome_to_json(outcome: Outcome) -> JsonObject:
    values = {item.name: getattr(outcome, item.name) for item in fields(outcome)}
    if isinstance(outcome, Failed) and outcome.response is None:
        del values["response"]
    return {"is": type(outcome).__name__, **values}


def outcome_from_json(stored: JsonObject) -> Outcome:
    return _BY_NAME[stored["is"]](**{name: value for name, value in stored.items() if name != "is"})
