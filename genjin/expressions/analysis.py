"""What can be known of an expression before any instance runs it."""

import functools

from genjin.expressions.functions import read_clock
from genjin.expressions.syntax import parse, tokens_of

_READ_THEIR_TEXT = ("time", "span", "duration", "timestamp", "matches")


@functools.lru_cache(maxsize=8192)
def analyse(source: str) -> str:
    """Compile it, try the parts that are constant, and name the type that it gives (`dyn` if that is unknown)."""
    from genjin.expressions import cel  # Large, and many flows never need it.

    gives = cel.result_type(source)
    if not parse(source).paths:
        cel.run(source, "UTC", ())
    tokens = [*tokens_of(source), ("end", "")]
    calls: list[str] = []
    for at, (kind, text) in enumerate(tokens):
        if text == "(":
            calls.append(tokens[at - 1][1])
        elif text == ")":
            calls.pop()
        elif kind == "text" and calls and tokens[at + 1][1] == ")":
            call, before = calls[-1], tokens[at - 1][1]
            if call in _READ_THEIR_TEXT and before == "(":
                cel.run(f"''.matches({text})" if call == "matches" else f"{call}({text})", "UTC", ())
            elif call == "at" and before == ",":
                read_clock(cel.run(text, "UTC", ()))
    return gives
