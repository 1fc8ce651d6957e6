"""Finding a customer, and everything about one."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Form, Query
from starlette.responses import Response

from adapters.mongo.customers import Customers
from console.access import Reader, Sender, Visit
from console.counting import counted
from console.lists import PAGE_SIZE, after, download
from console.names import Names
from console.rendering import redirect, render
from engine.operations.opt_outs import set_opted_out
from engine.reports.customers import CustomerSearch, count_customers, export_customers, list_customers, show_customer
from engine.reports.why import DEFAULT_LIMIT, HIGHEST_LIMIT, why

router = APIRouter()


@router.get("/customers")
async def customers(visit: Reader) -> Response:
    services, workspace, wanted = visit.services, visit.workspace, await _search(visit)
    page = await list_customers(services, workspace, wanted, limit=PAGE_SIZE, after=after(visit))
    total = await counted(visit, "customers", wanted, count=lambda: count_customers(services, workspace, wanted))
    names = await Names.of(visit, employees=[wanted.employee, *(e for each in page.items for e in each.employees)])
    return render(visit, "customers.html", page=page, total=total, wanted=wanted, names=names)


@router.get("/customers.csv")
async def export(visit: Reader) -> Response:
    parts = export_customers(visit.services, visit.workspace, await _search(visit), by=visit.actor)
    return await download("customers", parts)


@router.get("/customer")
async def customer(
    visit: Reader, id: str, limit: Annotated[int, Query(ge=1, le=HIGHEST_LIMIT)] = DEFAULT_LIMIT
) -> Response:
    story = await why(visit.services, visit.workspace, id, limit=limit)
    id = story.customer_id
    has_record = await visit.services.get(Customers).is_known(visit.workspace, id)
    record = await show_customer(visit.services, visit.workspace, id) if has_record else None
    employees = [*(each.employee_id for each in story.messages), *(record.employees if record else ())]
    return render(
        visit,
        "customer.html",
        status=200 if story.found or record else 404,
        story=story,
        record=record,
        names=await Names.of(visit, customers=[id], employees=employees),
        higher_limit=min(4 * limit, HIGHEST_LIMIT) if limit < HIGHEST_LIMIT else None,
    )


@router.post("/customer/opt-out")
async def opt_out_or_in(visit: Sender, id: Annotated[str, Form()], opted_out: Annotated[bool, Form()]) -> Response:
    await set_opted_out(visit.services, visit.workspace, id, opted_out, by=visit.actor)
    notice = visit.gettext("Opted a customer out") if opted_out else visit.gettext("Opted a customer in")
    return redirect(visit.url("/customer", id=id), notice=notice)


async def _search(visit: Visit) -> CustomerSearch:
    """One box takes a name, a phone number or any id. It is a name unless some customer has it as one of the others."""
    text, tag, employee = (visit.request.query_params.get(name, "").strip()[:200] for name in ("q", "tag", "employee"))
    wanted = CustomerSearch(tag=tag or None, employee=employee or None)
    if text and await count_customers(visit.services, visit.workspace, CustomerSearch(alias=text)):
        return replace(wanted, alias=text)
    return replace(wanted, name=text or None)
