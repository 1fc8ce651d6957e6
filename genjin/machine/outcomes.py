"""What an action, a read-back or a withdrawal came to. These are values, so that one retry policy decides."""

from dataclasses import dataclass, field, fields
from typing import Any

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
    def of(cls, error: ActionError) -> "Failed":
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
class Unsettled:
    """A read-back saw no result so far."""


@dataclass(frozen=True, slots=True)
class Withdrawn:
    """It can no longer take effect."""


Outcome = Accepted | Confirmed | Failed | NotYet | Held | Unsettled | Withdrawn

_BY_NAME: dict[str, type[Outcome]] = {
    kind.__name__: kind for kind in (Accepted, Confirmed, Failed, NotYet, Held, Unsettled, Withdrawn)
}


def outcome_to_json(outcome: Outcome) -> JsonObject:
    values = {item.name: getattr(outcome, item.name) for item in fields(outcome)}
    if isinstance(outcome, Failed) and outcome.response is None:
        del values["response"]
    return {"is": type(outcome).__name__, **values}


def outcome_from_json(stored: JsonObject) -> Outcome:
    return _BY_NAME[stored["is"]](**{name: value for name, value in stored.items() if name != "is"})
