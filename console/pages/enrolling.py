"""Enrolling a file: it is checked first, and the person sees who would start before anyone does."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Form, UploadFile
from starlette.responses import Response

from adapters.mongo.catalog import Catalog
from adapters.mongo.console_work import ConsoleWork
from console.access import Manager, Visit
from console.lists import csv_file
from console.pages.flows import flow_frame
from console.pages.work import begin
from console.rendering import render
from console.work import Progress, Run
from engine.operations.enroll import enroll
from engine.reports.instances import flow_with_instances
from genjin.errors import Conflict
from genjin.jsondata import JsonObject
from genjin.language.definition import Definition
from genjin.lists.columns import Column, columns_of

router = APIRouter()


@router.get("/flows/{name}/enrol")
async def choose_a_file(visit: Manager, name: str) -> Response:
    aliases = visit.services.settings.workspace(visit.workspace).aliases
    columns = await _columns(visit, name)
    return render(visit, "flow/enrol.html", **await flow_frame(visit, name), columns=columns, aliases=aliases)


@router.get("/flows/{name}/enrol.csv")
async def empty_list(visit: Manager, name: str) -> Response:
    async def no_rows() -> AsyncIterator[list[str]]:
        yield []

    return await csv_file("list", no_rows(), {column.name: str for column in await _columns(visit, name)})


@router.post("/flows/{name}/enrol")
async def check_the_file(
    visit: Manager,
    name: str,
    file: UploadFile,
    encoding: Annotated[str, Form(max_length=40)] = "utf-8",
    campaign: Annotated[str, Form(max_length=200)] = "",
) -> Response:
    raw = await file.read()
    about = {"flow": name, "file": (file.filename or "")[:200], "campaign": campaign.strip(), "encoding": encoding}
    return await begin(visit, "check-list", _enrolling(visit, about, raw, dry_run=True), about=about, file=raw)


@router.post("/work/{checked}/enrol")
async def enrol_the_checked_file(visit: Manager, checked: str) -> Response:
    store = visit.services.get(ConsoleWork)
    about = (await store.get(visit.workspace, checked)).about
    if (raw := await store.take_file(visit.workspace, checked)) is None:
        raise Conflict(visit.gettext("This upload has been used already. The overview shows how that went."))
    return await begin(visit, "enrol", _enrolling(visit, about, raw, dry_run=False), about=about)


def _enrolling(visit: Visit, about: dict[str, str], raw: bytes, *, dry_run: bool) -> Run:
    async def run(progress: Progress) -> JsonObject:
        enrolled = await enroll(
            visit.services,
            visit.workspace,
            about["flow"],
            raw,
            by=visit.actor,
            file=about["file"],
            encoding=about["encoding"],
            campaign=about["campaign"],
            dry_run=dry_run,
            progress=progress,
        )
        return enrolled.to_json()

    return run


async def _columns(visit: Visit, name: str) -> list[Column]:
    live = await visit.services.get(Catalog).of(visit.workspace)
    columns = columns_of(Definition.of(flow_with_instances(live, visit.workspace, name), live.flows))
    return [column for column in columns if column.required or column.read or column.name == "employeeId"]
