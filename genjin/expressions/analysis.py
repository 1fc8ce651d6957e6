"""What can be known of an expression before any instance runs it."""

from genjin.errors import ExpressionError
from genjin.expressions.evaluation import Evaluation, Scope
from genjin.expressions.functions import is_number_as_text, read_clock
from genjin.expressions.messages import ORDERED_BY_LETTER
from genjin.expressions.syntax import ORDERINGS, lexemes_of, parse

_CALLS_THAT_PARSE_TEXT = ("time", "span", "duration", "timestamp", "matches")


class Analyser:
    """All that it evaluates shares one limit on work, so that many costly expressions take no longer than one."""

    def __init__(self) -> None:
        self._evaluation = Evaluation(Scope(ctx={}, trigger={}, started_at=0, now=0, zone="UTC"))

    def result_type(self, source: str) -> str:
        """Compile it, try the parts that are constant, and name the type that it gives (`dyn` if that is unknown)."""
        from genjin.expressions import cel  # The CEL library is large, and many flows never need it.

        gives = cel.result_type(source)
        if not parse(source).paths:
            self._constant(source)
        lexemes = [*lexemes_of(source), ("end", "")]
        calls: list[str] = []
        for at, (kind, text) in enumerate(lexemes):
            if text == "(":
                calls.append(lexemes[at - 1][1])
            elif text == ")":
                calls.pop()
            elif kind == "text" and _is_ordered(lexemes[at - 1][1], lexemes[at + 1][1]):
                if is_number_as_text(text[1:-1]):
                    raise ExpressionError(
                        f"{text} is {ORDERED_BY_LETTER}: write double(x), and the number with no quotes"
                    )
            elif kind == "text" and calls and lexemes[at + 1][1] == ")":
                call, before = calls[-1], lexemes[at - 1][1]
                if call in _CALLS_THAT_PARSE_TEXT and before == "(":
                    self._constant(f"''.matches({text})" if call == "matches" else f"{call}({text})")
                elif call == "anniversary" and before == "(":
                    self._constant(f"time({text})")
                elif call == "at" and before == "," and isinstance(clock := self._constant(text), str):
                    read_clock(clock)
        return gives

    def _constant(self, source: str) -> object:
        from genjin.expressions import runner

        # Passing the limit has been reported once, and what comes after it is not to blame.
        return None if self._evaluation.over_limit else runner.run(source, (), self._evaluation)


def _is_ordered(before: str, after: str) -> bool:
    """Whether what stands between these two is a whole side of `<`, `>`, `<=` or `>=`."""
    return (before in ORDERINGS and after not in (".", "+")) or (after in ORDERINGS and before != "+")
