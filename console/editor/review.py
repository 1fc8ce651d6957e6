"""Before publishing: the simulated timeline, the difference from the live version, the audience and the backtest."""

import asyncio
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form
from starlette.responses import Response

from adapters.clock import now_ms
from adapters.mongo.console_work import ConsoleWork, Work
from adapters.wecom.diagnosis import unraised_warnings
from console.access import Manager, Visit
from console.editor import drafting, labels, simulation, summaries
from console.editor.changes import describe_change
from console.editor.drafting import Checked
from console.editor.sheet import SETTINGS, Sheet
from console.editor.vocabulary import Vocabulary
from console.rendering import redirect, render
from console.work import LongWork, Progress
from engine.operations.versions import WasRolledBack, event_types
from engine.reports.audience import count_audience
from engine.reports.backtest import backtest
from engine.reports.flows import diff_drafts
from genjin.check.batches import notes_on_batches
from genjin.durations import DAY, MINUTE
from genjin.errors import InvalidInput, NotFound
from genjin.jsondata import JsonObject, digest
from genjin.language.outline import Outline
from genjin.language.problems import InvalidFile

router = APIRouter()

Report = Literal["audience", "backtest"]

_BACKTEST_DAYS = 30
_SHOWN_AGAIN_FOR = {"done": 10 * MINUTE, "failed": MINUTE}


@router.get("/editor/{flow}/review")
async def show_review(visit: Manager, flow: str) -> Response:
    return await _review_page(visit, await drafting.check(visit, await drafting.open_draft(visit, flow)))


async def _review_page(visit: Visit, checked: Checked, *, was_rolled_back: bool = False) -> Response:
    draft = checked.draft
    try:
        sheet = await asyncio.to_thread(Sheet, draft.text, "", visit.language, checked.live)
    except InvalidFile:
        sheet = None
    shared: dict[str, Any] = {"checked": checked, "draft": draft, "sheet": sheet, "settings": SETTINGS}
    if checked.problems or sheet is None:
        return render(visit, "editor/mistakes.html", **shared)
    settings = visit.services.settings.workspace(visit.workspace)
    differences = await diff_drafts(visit.services, visit.workspace, checked.texts)
    difference = next(each for each in differences if each.flow == draft.flow)
    live = Vocabulary(Outline(checked.live.get(draft.flow, checked.flow).to_json()), visit.language, checked.live)
    return render(
        visit,
        "editor/review.html",
        status=409 if was_rolled_back else 200,
        **shared,
        **await asyncio.to_thread(_simulate, visit, checked, sheet.words),
        difference=difference,
        changes=[describe_change(each, live, sheet.words) for each in difference.changes],
        unraised={kind: why for kind in event_types(checked.flow) for why in unraised_warnings(settings, [kind])},
        batch_notes=await asyncio.to_thread(notes_on_batches, checked.loaded),
        was_rolled_back=was_rolled_back,
        backtest_days=_BACKTEST_DAYS,
        labels=labels,
        summaries=summaries,
    )


def _simulate(visit: Visit, checked: Checked, words: Vocabulary) -> dict[str, Any]:
    if checked.flow.trigger is None:
        return {}
    asked, now = visit.request.query_params, now_ms() // MINUTE * MINUTE
    fields = simulation.trigger_fields(checked, words, asked, now, visit.zone)
    later = (asked.get("after", "1") + asked.get("unit", "h"), asked["event"]) if asked.get("event") else None
    scenario: dict[str, Any] = {
        "trigger_fields": fields,
        "later_events": simulation.later_events(checked),
        "asked": asked,
    }
    person = int(asked["person"][:6]) if asked.get("person", "").isdecimal() else 0
    scenario |= {"person": person, "has_split": simulation.has_split(checked)}
    try:
        return scenario | {
            "timeline": simulation.simulate(checked, words, fields, later, now, visit.zone, person=person)
        }
    except InvalidInput as error:
        return scenario | {"timeline": [], "simulation_error": str(error)}


@router.post("/editor/{flow}/reports/{report}")
async def start_report(visit: Manager, flow: str, report: Report, revision: str) -> Response:
    """A report on the same draft that is under way, or fresh, is not made again."""
    checked = await drafting.check(visit, await drafting.open_draft(visit, flow, revision=revision))
    if checked.problems:
        raise InvalidFile(checked.problems)
    live_versions = {name: each.version for name, each in checked.live.items()}
    about = {"flow": flow, "subject": digest(checked.texts, live_versions)}
    recent = await visit.services.get(ConsoleWork).latest(visit.workspace, [report], limit=20)
    work_id = next((each.id for each in recent if each.about == about and _is_current(each)), None)
    if work_id is None:
        run = partial(_count if report == "audience" else _backtest, visit, checked)
        work_id = await visit.services.get(LongWork).start(visit, kind=report, run=run, about=about)
    return redirect(visit.url(f"/editor/{flow}/reports/{report}/{work_id}"))


@router.get("/editor/{flow}/reports/{report}/{work_id}")
async def show_report(visit: Manager, report: Report, work_id: str) -> Response:
    """A part of the review page: the result, or how far the work has got."""
    work = await visit.services.get(LongWork).get(visit.workspace, work_id)
    if work.kind != report:
        raise NotFound(visit.gettext("There is no page at this address."))
    return render(visit, "editor/report.html", work=work, words=Vocabulary(Outline({}), visit.language))


def _is_current(work: Work) -> bool:
    return work.state == "running" or now_ms() - work.seen_at < _SHOWN_AGAIN_FOR.get(work.state, 0)


async def _count(visit: Visit, checked: Checked, progress: Progress) -> JsonObject:
    audience = await count_audience(visit.services, visit.workspace, checked.flow, examples=5, progress=progress)
    return audience.to_json()


async def _backtest(visit: Visit, checked: Checked, progress: Progress) -> JsonObject:
    return await backtest(
        visit.services,
        visit.workspace,
        checked.texts,
        since=now_ms() - _BACKTEST_DAYS * DAY,
        run_for=_BACKTEST_DAYS * DAY,
        examples=1,
        progress=lambda stage, done, total: progress(done, total or 0),
    )


@router.post("/editor/{flow}/publish")
async def publish_draft(
    visit: Manager,
    flow: str,
    revision: Annotated[str, Form()],
    seen_version: Annotated[int | None, Form()] = None,
    force: Annotated[bool, Form()] = False,
) -> Response:
    checked = await drafting.check(visit, await drafting.open_draft(visit, flow, revision=revision))
    try:
        published = await drafting.publish(visit, checked, seen_version=seen_version, force=force)
    except WasRolledBack:
        return await _review_page(visit, checked, was_rolled_back=True)
    notice = visit.gettext("Version %(version)s is live.", version=published.version)
    return redirect(visit.url(f"/flows/{flow}"), notice=notice)
