"""What several routes take and give: pages, periods and bulk changes."""

from typing import Annotated, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from adapters.api_tokens import Caller
from adapters.services import Services
from genjin.errors import InvalidInput
from genjin.times import parse_time

ItemT = TypeVar("ItemT")

Version = Annotated[int, Field(ge=1, le=10**9)]


class Given(BaseModel):
    """An unknown name is refused, since a misspelt filter would match more than was meant."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", use_attribute_docstrings=True)


class Answer(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, use_attribute_docstrings=True)


class Paging(Given):
    limit: int = Field(default=100, ge=1, le=1000)
    after: str | None = None
    """The `next` of the page before."""
    workspace: str | None = None
    """If given, it must be the token's."""


class Page(Answer, Generic[ItemT]):
    items: list[ItemT]
    next: str | None
    """Pass it as `after` for the next page. Null on the last."""


class Period(Given):
    since: str | None = None
    """A date or a time. With no offset, it is in the workspace's zone."""
    until: str | None = None
    """Exclusive."""

    def bounds(self, services: Services, caller: Caller) -> tuple[int | None, int | None]:
        zone = services.settings.workspace(caller.workspace).zone
        since, until = (None if time is None else parse_time(time, zone) for time in (self.since, self.until))
        return since, until


class Bulk(Given):
    dry_run: bool
    """True counts what matches, and changes nothing."""
    all: bool = False
    """Needed when there is no filter."""

    def require_choice(self) -> None:
        if not self.all and not self.model_dump(exclude={"dry_run", "all", "jobs", "reason"}, exclude_defaults=True):
            raise InvalidInput('give a filter, or "all": true to change every one')


class Changed(Answer):
    matched: int
    changed: int
    refused: list[str]
    """Why, for the first hundred that were left as they are."""
