"""The base of everything that people write in camelCase: flows, tests and action arguments."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        frozen=True,
        # Ids arrive as 42 or "42", and mean the same.
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )


def added_later(default: Any) -> Any:
    """A key of flows that format 1 did not have. Left at its default, it does not change a flow's fingerprint."""
    return Field(default=default, exclude_if=lambda value: value == default)
