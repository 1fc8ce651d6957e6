"""What became of each message to a customer."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from fastapi import APIRouter
from starlette.responses import Response

from adapters.mongo.filters import MessageFilter
from console.access import Reader, Visit
from console.labels import label
from console.lists import PAGE_SIZE, Period, after, csv_file, every_page, read_filter
from console.names import Names
from console.pages.flows import counted_stats, flow_frame
from console.rendering import render
from engine.reports.messages import ListedMessage, list_messages
from engine.results import to_the_second
from genjin.machine.messages import MESSAGE_STATUSES

router = APIRouter()


async def message_list(visit: Visit, wanted: MessageFilter) -> dict[str, Any]:
    """What `message_list.html` needs."""
    page = await list_messages(
        visit.services, visit.workspace, wanted, limit=PAGE_SIZE, after=after(visit), newest_first=True
    )
    employees = [wanted.employee, *(each.employee_id for each in page.items)]
    names = await Names.of(visit, customers=(each.customer_id for each in page.items), employees=employees)
    return {"wanted": wanted, "page": page, "names": names, "statuses": MESSAGE_STATUSES}


@router.get("/messages")
async def messages(visit: Reader, period: Period = "all") -> Response:
    wanted = read_filter(visit, MessageFilter)
    if wanted.flow is None:
        return render(visit, "messages.html", **await message_list(visit, wanted))
    frame, stats = await flow_frame(visit, wanted.flow), await counted_stats(visit, wanted.flow, period)
    return render(visit, "flow/messages.html", **frame, **await message_list(visit, wanted), stats=stats, period=period)


@router.get("/messages.csv")
async def export(visit: Reader) -> Response:
    read = partial(list_messages, visit.services, visit.workspace, read_filter(visit, MessageFilter), newest_first=True)
    names, _ = await Names.of(visit), visit.gettext

    async def pages() -> AsyncIterator[list[ListedMessage]]:
        async for page in every_page(read):
            await names.look_up(customers=(m.customer_id for m in page), employees=(m.employee_id for m in page))
            yield page

    return await csv_file(
        "messages",
        pages(),
        {
            _("Customer"): lambda each: names.customer(each.customer_id),
            "customerId": lambda each: each.customer_id,
            _("Employee"): lambda each: names.employee(each.employee_id),
            "employeeId": lambda each: each.employee_id,
            _("Flow"): lambda each: names.flow(each.flow),
            _("Step"): lambda each: each.step,
            _("Message"): lambda each: each.text,
            _("Status"): lambda each: label(visit.language, each.status, "status"),
            _("Reason"): lambda each: visit.sentence(each.explanation),
            _("Due"): lambda each: to_the_second(each.due_at),
            _("Sent"): lambda each: to_the_second(each.sent_at),
        },
    )
