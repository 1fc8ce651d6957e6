"""What the author of an action writes against. `import genjin` loads this, so it imports nothing slow."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, overload

REPEATABLE_MARK = "__genjin_repeatable__"
CUSTOMER_MESSAGE_MARK = "__genjin_customer_message__"


@dataclass(frozen=True, slots=True, kw_only=True)
class ActionCall:
    """Given to a parameter of this type."""

    workspace: str
    instance: str
    key: str
    """The same on every attempt of one visit to a step. Send it as the far side's idempotency key."""
    trigger: dict[str, Any]
    """The data of the event that started the instance."""


@overload
def action[FunctionT: Callable[..., Awaitable[Any]]](function: FunctionT, /) -> FunctionT: ...
@overload
def action[FunctionT: Callable[..., Awaitable[Any]]](
    *, repeatable: bool = False, customer_message: bool = False
) -> Callable[[FunctionT], FunctionT]: ...
def action[FunctionT: Callable[..., Awaitable[Any]]](
    function: FunctionT | None = None, /, *, repeatable: bool = False, customer_message: bool = False
) -> Any:
    """Mark an async function as an action. It stays a plain function, which a test can call.

    `repeatable` promises that a second call with the same `ActionCall.key` leaves one effect. Without it, a call
    whose outcome is in doubt is never made again.

    `customer_message` says that it writes to the customer, so that the send window and the message cap apply.
    """

    def mark(marked: FunctionT) -> FunctionT:
        setattr(marked, REPEATABLE_MARK, repeatable)
        setattr(marked, CUSTOMER_MESSAGE_MARK, customer_message)
        return marked

    return mark if function is None else mark(function)
