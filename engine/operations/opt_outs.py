"""An operator opts a customer out, or back in, on the customer's behalf."""

from adapters.mongo.audit import Audit
from adapters.services import Services
from engine.operations.submit import submit_events
from genjin.customers.opt_outs import OPTED_IN, OPTED_OUT
from genjin.errors import InvalidInput
from genjin.events import CUSTOMER


async def set_opted_out(services: Services, workspace: str, customer: str, opted_out: bool, *, by: str) -> None:
    if not customer.strip():
        raise InvalidInput("the customer's id is empty, or has a space at one end")
    event = {"type": OPTED_OUT if opted_out else OPTED_IN, "data": {CUSTOMER: customer, "by": by}}
    await submit_events(services, workspace, event, source="operator")
    # The audit outlives an erasure, so it does not name the customer. Their timeline names the operator.
    await services.get(Audit).add(workspace, by, "opt out" if opted_out else "opt in", detail="a customer")
