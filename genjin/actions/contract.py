"""What the checker, the simulator and the gate need to know about an action."""

from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from genjin.errors import PermanentError
from genjin.jsondata import JsonObject, explain

FROM_TRIGGER = ("employeeId", "customerId")


@dataclass(frozen=True, kw_only=True)
class Contract[ArgumentsT: BaseModel]:
    name: str
    arguments: type[ArgumentsT]
    confirmable: bool = False
    """Whether `await: confirmed` can ever be met."""
    in_flows: bool = True
    """False for what only a CRM job does."""
    customer_message: bool = False
    """It writes to a customer, so the send window and the message cap apply, unless it is `transactional`."""
    welcome: bool = False
    """It is a customer message that cannot wait, so no window or cap holds it."""
    question: bool = False
    """A person answers it, and the answer comes as an event."""
    raises_event: bool = False
    """It raises an event, which must know what led to it."""
    http_call: bool = False
    """Its arguments may hold secrets and are not traced, and values inserted into its `url` are percent-encoded."""

    def with_defaults(self, given: JsonObject, trigger: JsonObject) -> JsonObject:
        """Fill in the trigger's employee and customer. A null that the flow wrote stays, and is an error."""
        taken = {field.alias or name for name, field in self.arguments.model_fields.items()}
        return {name: trigger[name] for name in FROM_TRIGGER if name in taken and name in trigger} | given

    def read(self, given: JsonObject, trigger: JsonObject) -> ArgumentsT:
        try:
            return self.arguments.model_validate(self.with_defaults(given, trigger))
        except ValidationError as error:
            raise PermanentError("bad_argument", f"{self.name}: {explain(error)}") from None
