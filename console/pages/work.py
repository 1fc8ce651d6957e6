"""The page on which a person follows long work."""

from fastapi import APIRouter
from starlette.responses import Response

from console.access import Reader, Visit
from console.labels import WORK
from console.names import Names
from console.rendering import redirect, render
from console.work import LongWork, Run
from genjin.errors import NotFound

router = APIRouter()


async def begin(visit: Visit, kind: str, run: Run, *, about: dict[str, str], file: bytes | None = None) -> Response:
    work_id = await visit.services.get(LongWork).start(visit, kind=kind, run=run, about=about, file=file)
    return redirect(visit.url(f"/work/{work_id}"))


@router.get("/work/{work_id}")
async def follow(visit: Reader, work_id: str) -> Response:
    work = await visit.services.get(LongWork).get(visit.workspace, work_id)
    if work.kind not in WORK:
        raise NotFound(visit.gettext("There is no page at this address."))
    return render(visit, "work.html", work=work, names=await Names.of(visit))
