"""The messages that could not be read, and the jobs that failed for good."""

from functools import partial

from fastapi import APIRouter
from starlette.responses import Response

from adapters.mongo.filters import LetterFilter
from console.access import Reader
from console.labels import LETTER_KINDS, label
from console.lists import PAGE_SIZE, after, csv_file, every_page, read_filter
from console.rendering import render
from engine.operations.dead_letters import list_dead_letters
from engine.results import to_the_second

router = APIRouter()


@router.get("/dead-letters")
async def dead_letters(visit: Reader) -> Response:
    wanted = read_filter(visit, LetterFilter)
    page = await list_dead_letters(visit.services, visit.workspace, wanted, limit=PAGE_SIZE, after=after(visit))
    return render(visit, "dead_letters.html", page=page, wanted=wanted, kinds=LETTER_KINDS)


@router.get("/dead-letters.csv")
async def export(visit: Reader) -> Response:
    _ = visit.gettext
    return await csv_file(
        "dead-letters",
        every_page(partial(list_dead_letters, visit.services, visit.workspace, read_filter(visit, LetterFilter))),
        {
            "id": lambda each: each.id,
            _("Time"): lambda each: to_the_second(each.at),
            _("Kind"): lambda each: label(visit.language, each.kind, "letter"),
            _("Type"): lambda each: each.type,
            _("Reason"): lambda each: visit.sentence(each.reason),
            _("Instance"): lambda each: each.instance,
        },
    )
