"""A JSON Schema for each message under genjin's own names, made from the models that read it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model
from pydantic.json_schema import GenerateJsonSchema

from genjin.crm.keys import JOB_TYPES, Chained, JobRetry, ResultHandler
from genjin.errors import ErrorKind
from genjin.events import EVENT_TYPE
from genjin.jsondata import JsonObject
from genjin.model import Model


class _Open(Model):
    model_config = ConfigDict(extra="allow")


class Envelope(Model):
    id: str | int | None = None
    """A repeat with the same id runs once. Default: the AMQP message_id."""
    run_at: str | int | None = None
    """RFC 3339, or epoch milliseconds."""
    chained: list[Chained] | None = None


class JobData(Model):
    result_handler: ResultHandler | None = None
    retry: JobRetry | None = None


class FlowEvent(_Open):
    """An event for flows. `data.wsId` names its workspace."""

    type: Annotated[str, Field(pattern=f"^{EVENT_TYPE.pattern}$")]
    id: str | int | None = None
    time: str | float | None = None
    data: JsonObject | None = None


class Error(Model):
    kind: ErrorKind
    code: str
    message: str
    status: int | None = None
    """The status of the last reply, if a host answered."""
    body: str | None = None
    """The start of that reply, as text."""
    truncated: bool | None = None
    """Whether the reply was longer than `body`."""


class Success(_Open):
    is_error: Literal[False]
    result: Any


class Failure(_Open):
    is_error: Literal[True]
    error: Error


class Result(Model):
    """What a job publishes to its result handler. `data` also holds the handler's own data."""

    type: str
    id: str
    data: Success | Failure


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def schemas() -> dict[str, JsonObject]:
    models: dict[str, type[BaseModel]] = {"flowEvent": FlowEvent, "result": Result}
    for name, contract in JOB_TYPES.items():
        data = create_model("Data", __base__=(contract.arguments, JobData))
        kind = Field(json_schema_extra={"const": name})
        models[name] = create_model(name, __base__=Envelope, type=(str, kind), data=(data, ...))
    return {
        name: {"$schema": _Generator.schema_dialect, **model.model_json_schema(schema_generator=_Generator)}
        for name, model in models.items()
    }
