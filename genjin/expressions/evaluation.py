"""What an expression can read, and what is counted while it is evaluated."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn
from zoneinfo import ZoneInfo

from genjin import limits
from genjin.errors import ExpressionError
from genjin.jsondata import JsonObject

NEW_RULES_PATCH = "safer-expressions"


@dataclass(slots=True, kw_only=True)
class Scope:
    ctx: JsonObject
    trigger: JsonObject
    event: JsonObject | None = None
    """The event's data, in a rule."""
    customer: JsonObject | None = None
    employee: JsonObject | None = None
    """A record that is None, or a field that it lacks, reads as in `EMPTY_RECORDS`."""
    started_at: int
    now: int
    zone: str
    patched: Callable[[str], bool] = lambda change: True
    """Whether a named change of behaviour applies. It does not in a replay of history from before the change."""


@dataclass(slots=True)
class Evaluation:
    """One condition, or all the inserts of one value. They share one limit on work."""

    scope: Scope
    old_rules: bool = False
    """Evaluate as genjin 0.1 did: with no limit on work, and with none of the errors that `refuse` raises."""
    work: int = 0
    inserted_bytes: int = 0
    over_limit: str | None = None
    """The message of the limit that was passed. CEL's `||` can hide an error, but it must not hide this one."""
    refused: bool = False
    """A new rule raised an error. That changes the result only if the expression fails."""
    changed_a_value: bool = False
    """A new rule gave another value than the old one would have."""

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.scope.zone)

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > limits.EXPRESSION_WORK_BYTES and not self.old_rules:
            limit = limits.describe_size(limits.EXPRESSION_WORK_BYTES)
            self.stop(f"it reads and builds more than the limit of {limit}: write it for smaller values or fewer items")

    def count_inserted(self, size: int) -> None:
        self.inserted_bytes += size
        if self.inserted_bytes > limits.INSERTED_BYTES and not self.old_rules:
            self.stop(f"the inserted values are over the limit of {limits.describe_size(limits.INSERTED_BYTES)}")

    def stop(self, message: str) -> NoReturn:
        self.over_limit = message
        self.refuse(message)

    def refuse(self, message: str) -> NoReturn:
        """Raise an error that the old rules did not have."""
        self.refused = True
        raise ExpressionError(message)


def evaluate_replayably[ResultT](scope: Scope, evaluate: Callable[[Evaluation], ResultT]) -> ResultT:
    """Evaluate under today's rules, unless they change the result of a history that is being replayed.

    Asking about a patch adds to the workflow's history, so it is asked only when a new rule has made a difference.
    """
    evaluation = Evaluation(scope)
    try:
        result = evaluate(evaluation)
        if not evaluation.changed_a_value or scope.patched(NEW_RULES_PATCH):
            return result
    except ExpressionError:
        if not (evaluation.refused or evaluation.changed_a_value) or scope.patched(NEW_RULES_PATCH):
            raise
    return evaluate(Evaluation(scope, old_rules=True))
