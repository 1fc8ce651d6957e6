"""The base of what reports and operations return. The CLI prints a result, and the API answers with it.

A result carries codes and values. A field that is a sentence comes from `engine/wording.py`, and is derived from
other fields of the same result, so that a page can say the same thing in another language.
"""

from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from genjin.jsondata import JsonObject
from genjin.times import format_time

Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]
"""RFC 3339, in the zone of the workspace or the instance."""


class Result(BaseModel):
    """In JSON, a field's name is in camelCase.

    Describe a field with `Field(description=...)`. Having pydantic read docstrings would slow every command's start.
    """

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, frozen=True, defer_build=True
    )

    def to_json(self) -> JsonObject:
        return self.model_dump(mode="json")


class Page[ItemT](Result):
    items: list[ItemT]
    next: str | None = Field(description="Pass it as `after` for the next page. It is null on the last page.")


def omitted_if_none(description: str) -> Any:
    """A field that is left out of the JSON while it has no value."""
    return Field(default=None, exclude_if=lambda value: value is None, description=description)


class InWorkspace(Result):
    workspace: str | None = omitted_if_none("Given only in a result that covers several workspaces.")


def optional_time(milliseconds: int | None, zone: ZoneInfo) -> Time | None:
    return None if milliseconds is None else format_time(milliseconds, zone)


def to_the_second(time: Time | None) -> str | None:
    """For a person to read, such as 2027-03-01 10:00:00. It stays in the zone that it was given in."""
    return time and time[:19].replace("T", " ")
