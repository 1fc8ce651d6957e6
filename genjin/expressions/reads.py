"""Which values a part of a flow reads, found without running it."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any

from cachetools import LRUCache, cached
from pydantic import BaseModel

from genjin.errors import ExpressionError
from genjin.expressions.inserts import OPENING, split, unwrap
from genjin.expressions.syntax import Path, parse

Reads = Mapping[str, frozenset[str]]
"""Each root that is read, with its top-level fields, as in `{"customer": {"name", "tags"}, "now": {EVERY_FIELD}}`."""

EVERY_FIELD = "*"
"""The root is read whole, as in `size(customer)`, or by a key that is known only at run time."""

_KEYS_OF_EXPRESSIONS = ("when", "until")
_KEYS_OF_VALUES = ("with", "set", "context")


def reads(part: object, *, expression: bool = False) -> Reads:
    """What `part` reads, with everything inside it, such as the branches of a `parallel` step.

    `part` is a model (a step, a rule, a flow), the JSON of one, or a value with inserts. With `expression`, it is
    the source of one condition, or None. An expression that cannot be parsed reads nothing.
    """
    if isinstance(part, BaseModel):
        return _reads_of_model(part)[1]
    fields: dict[str, frozenset[str]] = {}
    for root, *rest in _paths(part, "when" if expression else None):
        fields[str(root)] = fields.get(str(root), frozenset()) | {str(rest[0]) if rest else EVERY_FIELD}
    return MappingProxyType(fields)


@cached(LRUCache(maxsize=8192), key=id, lock=threading.Lock())
def _reads_of_model(model: BaseModel) -> tuple[BaseModel, Reads]:
    """Models are frozen but not hashable. The cache keeps the model, so that no other object can take its id."""
    return model, reads(model.model_dump(mode="json", by_alias=True, exclude_unset=True))


def _paths(part: Any, key: str | None, *, in_value: bool = False) -> Iterator[Path]:
    if isinstance(part, dict):
        for name, item in part.items():
            # The names of branches are the author's own, so a branch called `set` still holds steps.
            yield from _paths(item, name, in_value=in_value or (name in _KEYS_OF_VALUES and key != "parallel"))
    elif isinstance(part, list):
        for item in part:
            yield from _paths(item, None, in_value=in_value)
    elif isinstance(part, str):
        with suppress(ExpressionError):
            if key in _KEYS_OF_EXPRESSIONS and not in_value:
                yield from parse(unwrap(part)).paths
            elif OPENING in part:
                yield from (path for source in split(part)[1::2] for path in parse(source).paths)
