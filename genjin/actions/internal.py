"""`emit`, and the two actions with which a CRM job ends."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from genjin.actions.contract import Contract
from genjin.errors import InvalidInput
from genjin.model import Model


def _not_reserved(kind: str) -> str:
    if kind.startswith("genjin."):
        raise InvalidInput("types that start with `genjin.` are genjin's own")
    return kind


class Emit(Model):
    type: Annotated[str, Field(min_length=1), AfterValidator(_not_reserved)]
    data: dict[str, Any] = Field(default_factory=dict)
    queue: str | None = Field(default=None, min_length=1)
    """Publish to this RabbitMQ queue, in place of the workspace's inbox."""


class Report(Model):
    error: dict[str, Any] | None = None


class Chain(Model):
    pass


EMIT = Contract(name="emit", arguments=Emit, raises_event=True)
REPORT_RESULT = Contract(name="reportResult", arguments=Report, in_flows=False)
PUBLISH_CHAINED = Contract(name="publishChained", arguments=Chain, in_flows=False)
