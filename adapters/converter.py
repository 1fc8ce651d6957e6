"""Temporal payloads as plain JSON, read and written by pydantic."""

from temporalio.contrib.pydantic import PydanticJSONPlainPayloadConverter
from temporalio.converter import (
    BinaryNullPayloadConverter,
    CompositePayloadConverter,
    DataConverter,
    JSONProtoPayloadConverter,
)

# The SDK makes a converter for every workflow. Sharing this part keeps pydantic's compiled schemas,
# which would otherwise be a third of a worker's time.
_PARTS = (BinaryNullPayloadConverter(), JSONProtoPayloadConverter(), PydanticJSONPlainPayloadConverter())


class _Payloads(CompositePayloadConverter):
    def __init__(self) -> None:
        super().__init__(*_PARTS)


DATA_CONVERTER = DataConverter(payload_converter_class=_Payloads)
