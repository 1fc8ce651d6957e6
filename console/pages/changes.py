"""Cancelling, retrying, redriving and discarding. One is changed at once. Many are counted, and the person is asked."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Form
from starlette.responses import Response

from adapters.background import Tasks, forever
from adapters.clock import now_ms
from adapters.mongo.filters import InstanceFilter, LetterFilter
from adapters.rights import Right
from console.access import Manager, Visit
from console.addresses import own_address
from console.language import translatable
from console.lists import read_filter
from console.names import Names
from console.pages.work import begin
from console.rendering import redirect, render
from console.work import Progress
from engine.operations import dead_letters, instances
from engine.operations.bulk import Changed
from genjin.durations import SECOND
from genjin.jsondata import JsonObject

router = APIRouter()


@dataclass(frozen=True)
class _Change:
    operation: Callable[..., Awaitable[Changed]]
    chosen_by: type[InstanceFilter] | type[LetterFilter]
    notice: str
    right: Right = Right.CAN_MANAGE_WORKFLOW


_Name = Literal["cancel", "retry", "redrive", "discard"]
_CHANGES: dict[_Name, _Change] = {
    "cancel": _Change(instances.cancel, InstanceFilter, translatable("Cancelled")),
    "retry": _Change(instances.retry, InstanceFilter, translatable("It is being tried again.")),
    "redrive": _Change(dead_letters.redrive, LetterFilter, translatable("It is being tried again.")),
    "discard": _Change(dead_letters.discard, LetterFilter, translatable("Discarded"), Right.MANAGE_AUTOMATION),
}


@router.post("/one/{name}")
async def change_one(
    visit: Manager, name: _Name, id: Annotated[str, Form(min_length=1)], back: Annotated[str, Form()] = ""
) -> Response:
    await _operation(visit, name)(_CHANGES[name].chosen_by(id=id), dry_run=False)
    return redirect(own_address(back), notice=visit.gettext(_CHANGES[name].notice))


@router.get("/many/{name}")
async def ask_before_changing(visit: Manager, name: _Name) -> Response:
    wanted = _wanted(visit, name, counted_at := now_ms() + 1)
    count = (await _operation(visit, name)(wanted, dry_run=True)).matched
    names = await Names.of(visit)
    return render(visit, "confirm.html", change=name, count=count, counted_at=counted_at, wanted=wanted, names=names)


@router.post("/many/{name}")
async def begin_changing(visit: Manager, name: _Name, counted_at: Annotated[int, Form(ge=1, lt=2**53)]) -> Response:
    operation, wanted = _operation(visit, name), _wanted(visit, name, counted_at)

    async def run(progress: Progress) -> JsonObject:
        total, watcher = (await operation(wanted, dry_run=True)).matched, Tasks()

        async def watch() -> None:
            progress(max(0, total - (await operation(wanted, dry_run=True)).matched), total)

        watcher.spawn(forever("work.count", watch, pause=2 * SECOND))
        try:
            return (await operation(wanted, dry_run=False)).to_json()
        finally:
            await watcher.finish()

    flow = wanted.flow if isinstance(wanted, InstanceFilter) and not wanted.jobs else None
    return await begin(visit, name, run, about={"flow": flow} if flow else {})


def _operation(visit: Visit, name: _Name) -> Callable[..., Awaitable[Changed]]:
    visit.require(_CHANGES[name].right)
    return partial(_CHANGES[name].operation, visit.services, visit.workspace, by=visit.actor)


def _wanted(visit: Visit, name: _Name, counted_at: int) -> InstanceFilter | LetterFilter:
    """It leaves out whatever came after the count that the person saw."""
    wanted: InstanceFilter | LetterFilter = read_filter(visit, _CHANGES[name].chosen_by)
    return replace(wanted, until=min(wanted.until or counted_at, counted_at))
