"""The base of the typed documents that the stores hand out."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from adapters.mongo.connection import Document


class Stored(BaseModel):
    """A field's stored name is its name in camelCase. One that is None or at its default is not stored."""

    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, frozen=True, hide_input_in_errors=True, defer_build=True
    )

    def to_document(self) -> Document:
        return self.model_dump(by_alias=True, exclude_defaults=True)
