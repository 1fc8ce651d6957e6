"""Errors whose message is written for the person who will read it.

GenjinError
├── InvalidInput        the caller sent something malformed
│   ├── TooLarge        ... or something past a stated limit
│   └── ExpressionError a condition or an inserted value cannot be evaluated
├── NotFound
├── Conflict            the request is well formed, but the present state forbids it
├── Unavailable         a server that genjin needs does not answer
└── ActionError         an action failed; its kind decides what happens next
    ├── RetryableError
    ├── PermanentError
    └── UnknownOutcome
"""

from typing import Any, ClassVar, Literal

ErrorKind = Literal["retryable", "permanent", "unknown"]


class GenjinError(Exception):
    pass


class InvalidInput(GenjinError, ValueError):
    """Also a ValueError, so that pydantic reports it with the field's name."""


class TooLarge(InvalidInput):
    pass


class ExpressionError(InvalidInput):
    pass


class NotFound(GenjinError):
    pass


class Conflict(GenjinError):
    pass


class Unavailable(GenjinError):
    pass


class ActionError(GenjinError):
    """The message reaches traces and Temporal's history: keep URLs, headers and bodies out of it.

    What the far side answered goes in `response`, which only the ledger keeps.
    """

    kind: ClassVar[ErrorKind]

    def __init__(
        self, code: str, message: str, *, retry_after_ms: int | None = None, response: dict[str, Any] | None = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.retry_after_ms = retry_after_ms
        self.response = response


class RetryableError(ActionError):
    """Surely not done, or safe to repeat."""

    kind = "retryable"


class PermanentError(ActionError):
    """Another attempt would fail in the same way."""

    kind = "permanent"


class UnknownOutcome(ActionError):
    """It may have been done, and the far side would not drop a repeat."""

    kind = "unknown"
