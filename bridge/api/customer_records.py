"""Customers' records. This file comes before `customers.py`, whose route takes any path under /customers."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Query
from fastapi.responses import StreamingResponse
from pydantic import Field

from bridge.api.access import AppServices, Reader, Sender, api_router
from bridge.api.shapes import Given, GivenInQuery, Paging
from engine.operations.customers import set_customer
from engine.reports import customers
from engine.reports.customers import Customer, CustomerSearch, ShownCustomer
from engine.results import Page

router = api_router("customers")

_Text = Annotated[str, Field(max_length=200, pattern=r"\S")]


class Search(GivenInQuery):
    name: _Text | None = None
    """Any part of the name, or of an employee's remark."""
    alias: _Text | None = None
    """The value of any alias, or the customer's id."""
    tag: _Text | None = None
    employee: _Text | None = None

    def wanted(self) -> CustomerSearch:
        return CustomerSearch(name=self.name, alias=self.alias, tag=self.tag, employee=self.employee)


class SearchByPage(Search, Paging):
    pass


class Changes(Given):
    aliases: dict[str, Any] = Field(default_factory=dict)
    """The customer's ids in other systems. A null removes one."""
    attributes: dict[str, Any] = Field(default_factory=dict)
    """The company's own values. A null removes one."""


@router.get("/customers")
async def list_customers(
    caller: Reader, services: AppServices, given: Annotated[SearchByPage, Query()]
) -> Page[Customer]:
    """In the order of their ids."""
    wanted = given.wanted()
    return await customers.list_customers(services, caller.workspace, wanted, limit=given.limit, after=given.after)


@router.get(
    "/customers.csv",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
)
async def export_customers(
    caller: Reader, services: AppServices, given: Annotated[Search, Query()]
) -> StreamingResponse:
    """What `genjin customers export` writes. It is audited."""
    parts = customers.export_customers(services, caller.workspace, given.wanted(), by=caller.actor)
    # Until the header is made, a failure can still be answered with its own status.
    header = await anext(parts)

    async def whole() -> AsyncIterator[str]:
        yield header
        async for part in parts:
            yield part

    headers = {"Content-Disposition": 'attachment; filename="customers.csv"', "Cache-Control": "no-store"}
    return StreamingResponse(whole(), media_type="text/csv", headers=headers)


@router.get("/customers/{id:path}/record")
async def show_customer(caller: Reader, services: AppServices, id: str) -> ShownCustomer:
    """The customer with this id, alias or name."""
    return await customers.show_customer(services, caller.workspace, id)


@router.put("/customers/{id:path}")
async def change_customer(caller: Sender, services: AppServices, id: str, given: Changes) -> Changes:
    """Merge aliases and attributes into the record: all of them or, if one is refused, none.

    It answers with the given values as they are stored, since this right does not allow reading the rest.
    """
    edit = await set_customer(services, caller.workspace, id, aliases=given.aliases, attributes=given.attributes)
    return Changes(aliases=edit.aliases, attributes=edit.attributes)
