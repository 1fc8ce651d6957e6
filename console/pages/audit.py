"""Who changed what, and when."""

from functools import partial

from fastapi import APIRouter
from starlette.responses import Response

from adapters.mongo.filters import AuditFilter
from console.access import Reader
from console.labels import label
from console.lists import PAGE_SIZE, after, csv_file, every_page, read_filter
from console.names import Names
from console.rendering import render
from engine.reports.audit import list_audit
from engine.results import to_the_second

router = APIRouter()


@router.get("/audit")
async def audit(visit: Reader) -> Response:
    wanted = read_filter(visit, AuditFilter)
    page = await list_audit(visit.services, visit.workspace, wanted, limit=PAGE_SIZE, after=after(visit))
    names = await Names.of(visit, employees=(line.by.partition(":")[2] for line in page.items))
    return render(visit, "audit.html", page=page, wanted=wanted, names=names)


@router.get("/audit.csv")
async def export(visit: Reader) -> Response:
    _ = visit.gettext
    return await csv_file(
        "audit",
        every_page(partial(list_audit, visit.services, visit.workspace, read_filter(visit, AuditFilter))),
        {
            _("Time"): lambda line: to_the_second(line.at),
            _("Who"): lambda line: line.by,
            _("What"): lambda line: label(visit.language, line.action, "change"),
            _("Flow"): lambda line: line.flow,
            _("Details"): lambda line: visit.sentence(line.detail),
        },
    )
