"""`setCustomer`. The API and a CSV file change a customer's record with the same two maps."""

from typing import Any, Self

from pydantic import Field, model_validator

from genjin.actions.contract import Contract
from genjin.actions.wecom_fields import Id
from genjin.errors import InvalidInput
from genjin.model import Model


class SetCustomer(Model):
    customer_id: Id
    aliases: dict[str, Any] = Field(default_factory=dict)
    """The customer's ids in other systems, such as phone. A null removes one."""
    attributes: dict[str, Any] = Field(default_factory=dict)
    """The company's own values. A null removes one."""

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.model_fields_set & {"aliases", "attributes"}:
            raise InvalidInput("give aliases, attributes or both")
        return self


SET_CUSTOMER = Contract(name="setCustomer", arguments=SetCustomer)
