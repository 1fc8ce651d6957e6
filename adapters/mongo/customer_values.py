"""What expressions read as `customer` and `employee`."""

import asyncio
from dataclasses import dataclass

from adapters.mongo.customers import Customers
from adapters.mongo.employees import Employees
from adapters.mongo.inbox import Inbox
from adapters.mongo.opt_outs import OptOuts
from adapters.services import Service, Services
from genjin.customers.record import CustomerRecord
from genjin.jsondata import JsonObject


@dataclass(frozen=True, slots=True, kw_only=True)
class Values:
    customer: JsonObject | None
    employee: JsonObject | None
    """Each is None if there is no such person, as `Scope` takes them."""


class CustomerValues(Service):
    """Concurrent callers share every round trip."""

    def __init__(self, services: Services) -> None:
        self._settings = services.settings
        self._inbox = services.get(Inbox)
        self._customers = services.get(Customers)
        self._employees = services.get(Employees)
        self._opt_outs = services.get(OptOuts)

    async def record(self, workspace: str, customer: str) -> CustomerRecord:
        """With every event that has been stored, whether or not a router has come to it."""
        # In this order, since a router writes an event into the record before it marks the event as routed.
        unrouted = await self._inbox.unrouted_of(workspace, customer)
        record = await self._customers.get(workspace, customer)
        for event in unrouted:
            record.take_event(event)
        return record

    async def read(self, workspace: str, customer: str | None, employee: str | None) -> Values:
        """With no `employee`, it is the one who added the customer last."""
        if customer is None:
            return Values(customer=None, employee=await self.employee(workspace, employee))
        record, opted_out = await asyncio.gather(
            self.record(workspace, customer), self._opt_outs.is_opted_out(workspace, customer)
        )
        return Values(
            customer=record.values(self._settings.workspace(workspace).zone, opted_out=opted_out),
            employee=await self.employee(workspace, employee or record.latest_employee),
        )

    async def employee(self, workspace: str, employee: str | None) -> JsonObject | None:
        if employee is None:
            return None
        known = await self._employees.get(workspace, employee)
        return {"id": employee, "name": known.name if known else None}
