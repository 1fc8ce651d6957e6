"""Instances and CRM jobs, which are instances too: their lists, and the page of one."""

import os
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query
from starlette.responses import Response

from adapters.mongo.filters import InstanceFilter
from console.access import Reader, Visit
from console.labels import label
from console.lists import PAGE_SIZE, after, csv_file, every_page, read_filter
from console.names import Names
from console.pages.flows import flow_frame
from console.rendering import render
from engine.reports.instances import Position, latest_positions, show_instance
from engine.results import to_the_second
from genjin.machine.state import STATUSES

router = APIRouter()


@router.get("/instances")
async def instances(visit: Reader) -> Response:
    return await _list(visit, read_filter(visit, InstanceFilter))


@router.get("/jobs")
async def jobs(visit: Reader) -> Response:
    return await _list(visit, replace(read_filter(visit, InstanceFilter), jobs=True))


async def _list(visit: Visit, wanted: InstanceFilter) -> Response:
    frame = await flow_frame(visit, wanted.flow) if wanted.flow and not wanted.jobs else {"flow": None}
    page = await latest_positions(visit.services, visit.workspace, wanted, limit=PAGE_SIZE, after=after(visit))
    names = await Names.of(visit, customers=(each.customer_id for each in page.items))
    return render(visit, "instances.html", **frame, wanted=wanted, page=page, names=names, statuses=STATUSES)


@router.get("/instances.csv")
async def export(visit: Reader) -> Response:
    read = partial(latest_positions, visit.services, visit.workspace, read_filter(visit, InstanceFilter))
    names, _ = await Names.of(visit), visit.gettext

    async def pages() -> AsyncIterator[list[Position]]:
        async for page in every_page(read):
            await names.look_up(customers=(each.customer_id for each in page))
            yield page

    return await csv_file(
        "instances",
        pages(),
        {
            _("Instance"): lambda each: each.id,
            _("Flow"): lambda each: names.flow(each.flow),
            _("Version"): lambda each: each.version,
            _("Customer"): lambda each: names.customer(each.customer_id),
            "customerId": lambda each: each.customer_id,
            _("Status"): lambda each: label(visit.language, each.status, "status"),
            _("Step"): lambda each: each.step,
            _("Reason"): lambda each: each.reason and visit.sentence(each.reason),
            _("Started"): lambda each: to_the_second(each.started_at),
            _("Ended"): lambda each: to_the_second(each.ended_at),
        },
    )


@router.get("/instance")
async def instance(visit: Reader, id: str, entry: Annotated[int | None, Query(ge=1, le=10**9)] = None) -> Response:
    shown = await show_instance(visit.services, visit.workspace, id, entry)
    names = await Names.of(visit, customers=[shown.customer_id], employees=(m.employee_id for m in shown.messages))
    return render(visit, "instance.html", shown=shown, names=names, workflow=_in_temporal(visit, shown.id))


def _in_temporal(visit: Visit, instance: str) -> str | None:
    settings = visit.services.settings
    if settings.console.temporal_ui_url is None:
        return None
    namespace = settings.temporal_namespace or os.environ.get("TEMPORAL_NAMESPACE") or "default"
    path = f"/namespaces/{quote(namespace, safe='')}/workflows/{quote(instance, safe='')}"
    return settings.console.temporal_ui_url.rstrip("/") + path
