"""What several routes take: pages, filters and changes to many. What they answer with is defined in `engine/`."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, create_model
from pydantic.alias_generators import to_camel

from adapters.mongo.filters import Criterion, Filter
from adapters.services import Services
from genjin.errors import InvalidInput
from genjin.times import parse_time

WHICH_WORKSPACE = "A token for all workspaces chooses one with this. With any other token, it must be the token's own."

Version = Annotated[int, Field(ge=1, le=10**9)]


class Given(BaseModel):
    """An unknown name is refused, since a misspelt filter would match more than was meant."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", use_attribute_docstrings=True)

    def read_filter[FilterT: Filter](self, kind: type[FilterT], services: Services, workspace: str) -> FilterT:
        """The filter whose fields `with_filters` added."""
        zone = services.settings.workspace(workspace).zone
        return kind.read(dict(self), lambda text: parse_time(text, zone))


class Answer(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, use_attribute_docstrings=True)


class GivenInQuery(Given):
    workspace: str | None = Field(default=None, description=WHICH_WORKSPACE)


class Paging(GivenInQuery):
    limit: int = Field(default=100, ge=1, le=1000)
    after: str | None = None
    """The `next` of the page before."""


class Bulk(Given):
    dry_run: bool
    """True counts what matches, and changes nothing."""
    all: bool = False
    """Needed when there is no filter."""

    def read_filter[FilterT: Filter](self, kind: type[FilterT], services: Services, workspace: str) -> FilterT:
        wanted = super().read_filter(kind, services, workspace)
        if not (self.all or wanted.is_narrowed()):
            raise InvalidInput('give a filter, or "all": true to change every one')
        return wanted


def with_filters[GivenT: Given](kind: type[Filter]) -> Callable[[type[GivenT]], type[GivenT]]:
    """Give a model one field for each criterion of the filter."""
    fields: dict[str, Any] = {criterion.name: _field(criterion) for criterion in kind.criteria()}
    # The new class has no source code in which pydantic could look for docstrings.
    config = ConfigDict(use_attribute_docstrings=False)
    return lambda model: create_model(model.__name__, __base__=model, __config__=config, **fields)


def _field(criterion: Criterion) -> tuple[Any, Any]:
    if criterion.is_time:
        description = f"{criterion.meaning} A date or a time. With no offset, it is in the workspace's zone."
        return str | None, Field(default=None, description=description)
    written_as = Version | None if criterion.type == int | None else criterion.type
    return written_as, Field(default=False if criterion.type is bool else None, description=criterion.meaning)
