"""Beginning, saving, undoing and publishing a draft, so that nobody overwrites what they have not seen."""

import asyncio
import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import ValidationError

from adapters.clock import now_ms
from adapters.mongo.audit import Audit
from adapters.mongo.catalog import Catalog
from adapters.mongo.drafts import Draft, Drafts
from console.access import Visit
from console.editor.examples import called_by, examples
from console.editor.rewriting import rewrite, to_yaml, value_of, with_plain_line_ends
from engine.operations import versions
from engine.reports.flows import live_flow
from genjin import limits
from genjin.check import LoadedFlow, load_flows
from genjin.errors import Conflict, InvalidInput, NotFound, TooLarge
from genjin.language.definition import Flow
from genjin.language.problems import InvalidFile, Problem

_MOST_UNDONE = 20


class Outdated(Conflict):
    """The page was showing an older draft. The message is already in the person's language."""


@dataclass(frozen=True)
class Checked:
    """A draft, and what `genjin check` makes of it beside the live flows."""

    draft: Draft
    live: Mapping[str, Flow]
    texts: dict[str, str]
    """The files that publishing it would make live."""
    loaded: list[LoadedFlow]
    problems: list[Problem]

    @property
    def flow(self) -> Flow:
        return next(each.flow for each in self.loaded if each.flow.name == self.draft.flow)

    @property
    def live_version(self) -> int | None:
        return self.live[self.draft.flow].version if self.draft.flow in self.live else None

    @property
    def is_unchanged(self) -> bool:
        return self.draft.flow in self.live and self.live[self.draft.flow].fingerprint() == self.flow.fingerprint()

    @property
    def is_overtaken(self) -> bool:
        """Another version went live after the draft was begun, and publishing would undo its changes."""
        return self.live_version != self.draft.based_on


async def open_draft(visit: Visit, flow: str, *, revision: str | None = None) -> Draft:
    """The saved draft, or else an unsaved one of the live version. `revision` is the one that a page was showing."""
    try:
        draft = await visit.services.get(Drafts).get(visit.workspace, flow) or await _from_live(visit, flow)
    except NotFound:
        if revision is None:
            raise
        raise _outdated(visit, None) from None
    if revision not in (None, draft.revision):
        raise _outdated(visit, draft)
    return draft


async def _from_live(visit: Visit, name: str) -> Draft:
    flow = await live_flow(visit.services, visit.workspace, name)
    stored = await visit.services.get(Catalog).version(visit.workspace, name, flow.version or 0)

    def without_its_number() -> str:
        text = stored["source"] or to_yaml(flow.to_json())
        return rewrite(text, {key: value for key, value in value_of(text).items() if key != "version"})

    text = await asyncio.to_thread(without_its_number)
    return Draft(flow=name, text=text, revision=f"version {flow.version}", based_on=flow.version)


def _outdated(visit: Visit, present: Draft | None) -> Outdated:
    if present and present.saved_by:
        return Outdated(visit.gettext("%(name)s has changed this draft in another window.", name=present.saved_by))
    return Outdated(visit.gettext("This flow was published, or its draft discarded, in another window."))


async def begin(visit: Visit, name: str, example_name: str) -> Draft:
    """The name is the new flow's title too."""
    if (example := examples().get(example_name)) is None:
        raise NotFound(visit.gettext("There is no such example."))
    try:
        Flow.model_validate({"flow": name, "steps": [{"id": "wait", "delay": "1d"}]})
    except ValidationError:
        raise InvalidInput(visit.gettext("A name has up to 60 letters, digits, spaces, hyphens or dots.")) from None
    text = rewrite(example.text, example.outline.data | {"title": name})
    draft = _signed(visit, Draft(flow=name, text=text, revision="", called=called_by(example)))
    is_live = name in (await visit.services.get(Catalog).of(visit.workspace)).flows or name in draft.called
    if is_live or not await visit.services.get(Drafts).put(visit.workspace, draft, replacing=None):
        raise Conflict(visit.gettext("A flow or a draft has this name already. Choose another."))
    return draft


async def save(visit: Visit, draft: Draft, text: str) -> Draft:
    if len(text.encode()) > limits.FLOW_BYTES:
        raise TooLarge(f"the file is over the limit of {limits.describe_size(limits.FLOW_BYTES)}")
    if (text := with_plain_line_ends(text)) == draft.text:
        return draft
    return await _replace(visit, draft, text, (*draft.earlier, draft.text)[-_MOST_UNDONE:])


async def undo(visit: Visit, draft: Draft) -> Draft:
    return await _replace(visit, draft, draft.earlier[-1], draft.earlier[:-1]) if draft.earlier else draft


async def _replace(visit: Visit, draft: Draft, text: str, earlier: tuple[str, ...]) -> Draft:
    drafts = visit.services.get(Drafts)
    changed = _signed(visit, draft.model_copy(update={"text": text, "earlier": earlier}))
    if not await drafts.put(visit.workspace, changed, replacing=draft.revision if draft.saved_by else None):
        raise _outdated(visit, await drafts.get(visit.workspace, draft.flow))
    return changed


def _signed(visit: Visit, draft: Draft) -> Draft:
    signature = {"revision": secrets.token_hex(8), "saved_by": visit.person.name, "saved_at": now_ms()}
    return draft.model_copy(update=signature)


async def discard(visit: Visit, draft: Draft) -> None:
    if draft.saved_by is None:
        return
    drafts = visit.services.get(Drafts)
    if not await drafts.remove(visit.workspace, draft):
        raise _outdated(visit, await drafts.get(visit.workspace, draft.flow))
    await visit.services.get(Audit).add(visit.workspace, visit.actor, "discard draft", flow=draft.flow)


async def check(visit: Visit, draft: Draft) -> Checked:
    live = (await visit.services.get(Catalog).of(visit.workspace)).flows
    return await asyncio.to_thread(_check, draft, live)


def _check(draft: Draft, live: Mapping[str, Flow]) -> Checked:
    file = f"{draft.flow}.yaml"
    called = {f"{name}.yaml": examples()[name].text for name in draft.called if name in examples().keys() - live.keys()}
    try:
        loaded = load_flows({file: draft.text} | called, others=live)
    except InvalidFile as error:
        return Checked(draft, live, {}, [], error.problems)
    own = next(each.flow for each in loaded if each.file == file)
    if own.name != draft.flow:
        problem = Problem(file, 1, "the editor cannot rename a flow", "leave out flow, and change the title")
        return Checked(draft, live, {}, [], [problem])
    needed = {own.name}
    for each in reversed(loaded):
        needed |= set(each.flow.calls() if each.flow.name in needed else ())
    loaded = [each for each in loaded if each.flow.name in needed]
    return Checked(draft, live, {each.file: each.text for each in loaded}, loaded, [])


async def publish(visit: Visit, checked: Checked, *, seen_version: int | None, force: bool) -> versions.Published:
    """`seen_version` is the live version with which the person compared the draft."""
    if checked.problems:
        raise InvalidFile(checked.problems)
    draft = checked.draft
    published = await versions.publish(
        visit.services,
        visit.workspace,
        checked.texts,
        by=visit.actor,
        force=force,
        seen_in_console={draft.flow: seen_version},
    )
    # A draft that somebody saved meanwhile stays, and its page says that another version went live.
    await visit.services.get(Drafts).remove(visit.workspace, draft)
    return next(each for each in published if each.flow == draft.flow)
