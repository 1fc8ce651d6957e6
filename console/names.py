"""The names of the customers, employees and flows that a page mentions by their ids."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field

from adapters.mongo.catalog import Catalog, LiveFlows
from adapters.mongo.customers import Customers
from adapters.mongo.employees import Employees
from console.access import Visit


@dataclass
class Names:
    """Whoever has no name is called by their id."""

    visit: Visit
    live: LiveFlows
    _customers: dict[str, str | None] = field(default_factory=dict)
    _employees: dict[str, str | None] = field(default_factory=dict)

    @classmethod
    async def of(
        cls, visit: Visit, *, customers: Iterable[str | None] = (), employees: Iterable[str | None] = ()
    ) -> Names:
        names = cls(visit, await visit.services.get(Catalog).of(visit.workspace))
        await names.look_up(customers=customers, employees=employees)
        return names

    async def look_up(self, *, customers: Iterable[str | None] = (), employees: Iterable[str | None] = ()) -> None:
        """In place of those that were looked up before. The stores gather these reads into one."""
        services, workspace = self.visit.services, self.visit.workspace
        records, staff = await asyncio.gather(
            asyncio.gather(*(services.get(Customers).get(workspace, each) for each in set(customers) if each)),
            asyncio.gather(*(services.get(Employees).get(workspace, each) for each in set(employees) if each)),
        )
        self._customers = {record.id: record.name for record in records}
        self._employees = {each.id.lower(): each.name for each in staff if each}

    def customer(self, customer: str | None) -> str:
        return self._customers.get(customer or "") or customer or ""

    def employee(self, employee: str | None) -> str:
        return self._employees.get((employee or "").lower()) or employee or ""

    def flow(self, name: str | None) -> str:
        flow = self.live.flows.get(name or "")
        return (flow and flow.title) or name or ""
