"""The editor's pages: the examples and drafts, a draft's forms, and its review."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Form
from starlette.responses import JSONResponse, Response

from adapters.mongo.catalog import Catalog
from adapters.mongo.drafts import Drafts
from console.access import Manager, Visit
from console.editor import drafting, edits, labels, review, summaries
from console.editor.conditions import COMPARISONS, kind_of_subject
from console.editor.examples import BLANK, examples
from console.editor.sheet import SETTINGS, YAML, Sheet
from console.editor.vocabulary import Vocabulary, kind_name
from console.rendering import redirect, render
from genjin.check.arguments import flow_contracts
from genjin.errors import Conflict, InvalidInput
from genjin.language.problems import InvalidFile
from genjin.steps.parallel import KINDS

router = APIRouter()
router.include_router(review.router)

Typed = Annotated[str, Form()]

_FOR_TEMPLATES: dict[str, Any] = {
    "labels": labels,
    "summaries": summaries,
    "kind_name": kind_name,
    "comparisons": COMPARISONS,
    "kind_of_subject": kind_of_subject,
    "settings": SETTINGS,
    "trigger_kind": edits.trigger_kind,
}


@router.get("/editor")
async def show_examples(visit: Manager) -> Response:
    return await _examples_page(visit)


@router.post("/editor")
async def begin_draft(visit: Manager, example: Typed, name: Typed = "") -> Response:
    try:
        draft = await drafting.begin(visit, name.strip(), example)
    except (InvalidInput, Conflict) as error:
        return await _examples_page(visit, status=400, refused={"example": example, "name": name, "why": str(error)})
    return redirect(visit.url(f"/editor/{draft.flow}"))


async def _examples_page(visit: Visit, *, status: int = 200, refused: dict[str, str] | None = None) -> Response:
    offered = [each for each in (await asyncio.to_thread(examples)).values() if each.outline.has_trigger]
    return render(
        visit,
        "editor/examples.html",
        status=status,
        examples=[(each, Vocabulary(each.outline, visit.language)) for each in offered],
        drafts=await visit.services.get(Drafts).of(visit.workspace),
        live=(await visit.services.get(Catalog).of(visit.workspace)).flows,
        blank=BLANK,
        refused=refused,
        **_FOR_TEMPLATES,
    )


@router.get("/editor/{flow}")
async def show_draft(visit: Manager, flow: str, part: str = "") -> Response:
    checked = await drafting.check(visit, await drafting.open_draft(visit, flow))
    try:
        sheet = await asyncio.to_thread(Sheet, checked.draft.text, part, visit.language, checked.live)
    except InvalidFile:
        sheet = None
    known = [*filter(None, flow_contracts()), *(kind for kind in KINDS if kind != "action")]
    return render(
        visit,
        "editor/yaml.html" if part == YAML or sheet is None else "editor/forms.html",
        checked=checked,
        draft=checked.draft,
        sheet=sheet,
        kinds=list(dict.fromkeys([*(kind for kind in labels.STEPS if kind in known), *known])),
        **_FOR_TEMPLATES,
    )


@router.post("/editor/{flow}")
async def change_draft(visit: Manager, flow: str, revision: Typed, part: Typed) -> Response:
    """Only the editor's script posts here, and it goes on to fetch the page at `next`."""
    posted = await visit.request.form()
    form = {name: [str(text) for text in posted.getlist(name)] for name in posted}
    try:
        draft = await drafting.open_draft(visit, flow, revision=revision)
        if form.get("do") == ["undo"]:
            draft = await drafting.undo(visit, draft)
        elif part == YAML:
            draft = await drafting.save(visit, draft, str(posted.get("text", draft.text)))
        else:
            text, part = await asyncio.to_thread(lambda: Sheet(draft.text, part, visit.language).submit(form))
            draft = await drafting.save(visit, draft, text)
    except drafting.Outdated as error:
        return JSONResponse({"error": str(error)}, 409)
    return JSONResponse({"revision": draft.revision, "next": visit.url(f"/editor/{flow}", part=part)})


@router.post("/editor/{flow}/discard")
async def discard_draft(visit: Manager, flow: str, revision: Typed) -> Response:
    await drafting.discard(visit, await drafting.open_draft(visit, flow, revision=revision))
    return redirect(visit.url("/editor"), notice=visit.gettext("The draft is discarded."))
