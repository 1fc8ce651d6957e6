"""Runs an expression piece by piece, and counts the cost of each piece before the library runs it."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from genjin import limits
from genjin.errors import ExpressionError
from genjin.expressions import cel, costs, functions
from genjin.expressions.evaluation import Evaluation
from genjin.expressions.messages import NOT_TRUE_OR_FALSE, ORDERED_BY_LETTER, TOO_MANY_ITEMS, explain_failure
from genjin.expressions.pieces import Loop, Piece, cut
from genjin.expressions.syntax import ORDERINGS

_TYPED_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "time": functions.read_time,
    "span": functions.span,
    "at": functions.at,
    "strftime": functions.strftime,
    "anniversary": functions.anniversary,
}
_UNTYPED_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "default": functions.default,
    "_field": functions.field,
    "_ordered": functions.ordered,
}
_UNBOUND = re.compile(r'No value with name "_(\d+)"')


@dataclass(frozen=True, slots=True)
class _Variable:
    value: Any
    """An `ExpressionError`, if its path could not be read. That counts only where the expression needs the value."""
    size: int


_Variables = dict[str, _Variable]


def run(source: str, values: Sequence[Any], evaluation: Evaluation) -> Any:
    """`values` are those of the expression's paths, in order."""
    whole = cel.compile_whole(source)
    named = {f"_{number}": cel.to_library(value) for number, value in enumerate(values)}
    try:
        if evaluation.old_rules:
            result = cel.run(whole, named, functools.partial(_call_by_old_rules, evaluation))
        else:
            variables = {name: _Variable(value, costs.size_of(value, evaluation)) for name, value in named.items()}
            result = _Runner(evaluation).run(cut(source), variables)
    except ExpressionError as error:
        unbound = _UNBOUND.search(str(error))
        raise values[int(unbound[1])] if unbound else ExpressionError(explain_failure(str(error))) from None
    return cel.from_library(result)


def _call_by_old_rules(evaluation: Evaluation, name: str, arguments: Sequence[Any]) -> Any:
    if name in _TYPED_FUNCTIONS:
        return _TYPED_FUNCTIONS[name](evaluation, *arguments)
    return cel.with_messages(_UNTYPED_FUNCTIONS[name](evaluation, *arguments))


class _Runner:
    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation
        self._items_visited = 0

    def run(self, piece: Piece, variables: _Variables) -> Any:
        evaluation = self._evaluation
        evaluation.spend(piece.cost + piece.copies * sum(variables[name].size for name in piece.reads))
        values = {name: variables[name].value for name in piece.reads}
        try:
            program = cel.compile_piece(piece.cel, tuple(values))
        except ExpressionError as error:
            # The whole compiled, so the rewriting has nested this piece a few levels too deep.
            evaluation.stop(str(error))
        bound = {name: self._converted(v) for name, v in values.items() if not isinstance(v, ExpressionError)}
        try:
            return cel.run(program, bound, functools.partial(self._call, piece, variables))
        finally:
            if evaluation.over_limit:
                raise ExpressionError(evaluation.over_limit)

    def _call(self, piece: Piece, variables: _Variables, name: str, arguments: Sequence[Any]) -> Any:
        evaluation = self._evaluation
        if evaluation.over_limit:
            raise ExpressionError(evaluation.over_limit)
        match name, arguments:
            case "_loop", (items, number):
                result = self._loop(piece.loops[number], functions.ordered(evaluation, items), variables)
            case "_method", (receiver, method, others):
                result = self._call_library(method, [receiver, *others])
            case "_function", (function, operands):
                result = self._call_library(function, operands)
            case "_field_of", (variable, key):
                if isinstance(holder := variables[variable].value, ExpressionError):
                    raise holder
                result = functions.field(evaluation, holder, key)
            case _:
                result = (_TYPED_FUNCTIONS.get(name) or _UNTYPED_FUNCTIONS[name])(evaluation, *arguments)
        evaluation.spend(piece.copies * costs.size_of(result, evaluation))
        return result if name in _TYPED_FUNCTIONS else self._converted(result)

    def _converted(self, value: Any) -> Any:
        try:
            return cel.with_messages(value)
        except cel.UnconvertibleType:
            self._evaluation.stop("a type cannot be kept in a list: write a comparison, such as type(x) == string")

    def _call_library(self, name: str, arguments: list[Any]) -> Any:
        names = tuple(f"_{number}" for number in range(len(arguments)))
        if name in ORDERINGS:
            self._require_no_numbers_as_text(name, *arguments)
            text = f"_0 {name} _1"
        elif name == "quote":
            text = "strings.quote(_0)"
        else:
            # Arguments of the wrong type cost nothing, since the library refuses them and says why.
            with suppress(TypeError, AttributeError):
                self._evaluation.spend(costs.METHODS[name](*arguments))
            text = f"_0.{name}({', '.join(names[1:])})"
        values = dict(zip(names, self._converted(arguments), strict=True))
        return cel.run(cel.compile_piece(text, names), values, functools.partial(self._call, Piece(), {}))

    def _require_no_numbers_as_text(self, sign: str, left: Any, right: Any) -> None:
        if functions.is_number_as_text(left) and functions.is_number_as_text(right):
            self._evaluation.refuse(
                f"{left[:30]!r} and {right[:30]!r} are {ORDERED_BY_LETTER}: write double(x) {sign} double(y)"
            )

    def _loop(self, loop: Loop, items: list[Any], variables: _Variables) -> Any:
        each = self._bind_each(loop.item, items, variables)
        first, last = loop.bodies[0], loop.bodies[-1]
        match loop.kind:
            case "all" | "exists":
                return self._search(first, each, sought=loop.kind == "exists")
            case "exists_one":
                return sum(self._is_true(first, inner) for inner in each) == 1
            case "filter":
                return [inner[loop.item].value for inner in each if self._is_true(first, inner)]
        return [self.run(last, inner) for inner in each if first is last or self._is_true(first, inner)]

    def _bind_each(self, name: str, items: list[Any], variables: _Variables) -> Iterator[_Variables]:
        for item in items:
            self._items_visited += 1
            if self._items_visited >= limits.EXPRESSION_LOOP_ITEMS:
                # The old rules had this limit too, so passing it is no change that a replay must ask about.
                self._evaluation.over_limit = TOO_MANY_ITEMS
                raise ExpressionError(TOO_MANY_ITEMS)
            yield variables | {name: _Variable(item, costs.size_of(item, self._evaluation))}

    def _search(self, condition: Piece, each: Iterator[_Variables], *, sought: bool) -> bool:
        """As with `||` and `&&`, an item that decides the answer outweighs one that fails."""
        failure = None
        for inner in each:
            try:
                if self._is_true(condition, inner) is sought:
                    # The library counts one more item before it leaves a loop.
                    next(each, None)
                    return sought
            except ExpressionError as error:
                if self._evaluation.over_limit:
                    raise
                failure = failure or error
        if failure:
            raise failure
        return not sought

    def _is_true(self, condition: Piece, variables: _Variables) -> bool:
        result = self.run(condition, variables)
        if not isinstance(result, bool):
            raise ExpressionError(NOT_TRUE_OR_FALSE)
        return result
