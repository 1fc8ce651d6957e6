"""The first page of a workspace: what needs attention."""

from fastapi import APIRouter
from starlette.responses import Response

from console.access import Reader
from console.rendering import render

router = APIRouter()


@router.get("/")
async def overview(visit: Reader) -> Response:
    return render(visit, "base.html")
