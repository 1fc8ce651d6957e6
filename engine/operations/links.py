"""Creates and lists the contact codes and acquisition links by which customers arrive with a `state`."""

from collections.abc import Sequence
from typing import Literal

from bson import ObjectId
from pydantic import Field

from adapters.clock import now_ms
from adapters.mongo.audit import Audit
from adapters.mongo.connection import STORED_FORMAT, Document
from adapters.mongo.paging import page
from adapters.services import Services
from adapters.wecom.api import Api
from adapters.wecom.links import Links, create_acquisition_link, create_contact_code
from engine.results import Page, Result, Time
from genjin.errors import InvalidInput, UnknownOutcome
from genjin.times import format_time

LinkKind = Literal["code", "acquisition"]

_MOST_EMPLOYEES: dict[LinkKind, int] = {"code": 100, "acquisition": 500}
_NAME_CHARACTERS = _CODE_STATE_CHARACTERS = 30
_LINK_STATE_BYTES = 64


class Link(Result):
    id: str = Field(description="WeCom's own: a code's `config_id`, or an acquisition link's `link_id`.")
    kind: LinkKind
    state: str
    name: str
    employees: list[str]
    url: str = Field(description="A code's QR image, or the address that a customer opens.")
    by: str
    created_at: Time


async def create_link(
    services: Services, workspace: str, *, kind: LinkKind, state: str, employees: Sequence[str], name: str = "", by: str
) -> Link:
    """WeCom gives each new customer one of the `employees`. The `name` is for people, and defaults to the state."""
    # A callback's State is read without the spaces around it, so with them no trigger would ever match.
    state = state.strip()
    name = name.strip() or state[:_NAME_CHARACTERS]
    employees = list({one.strip().lower(): one.strip() for one in employees if one.strip()}.values())
    _check(kind, state, name, employees)
    api = Api(services, workspace)
    # MongoDB is reached first, so that a link is not made which could not be stored.
    links = await services.get(Links).indexed()
    try:
        create = create_contact_code if kind == "code" else create_acquisition_link
        link_id, url = await create(api, state, name, employees)
    except UnknownOutcome as error:
        advice = "WeCom may have made the link, but one that nobody has does no harm, so create it again"
        raise UnknownOutcome(error.code, f"{error.message}. {advice}") from None
    made = {"id": link_id, "kind": kind, "state": state, "name": name, "employees": employees, "url": url, "by": by}
    document = {"_id": str(ObjectId()), "format": STORED_FORMAT, "workspace": workspace, "createdAt": now_ms(), **made}
    await links.insert_one(document)
    await services.get(Audit).add(workspace, by, "create-link", detail=f"{kind} {link_id} with the state {state}")
    return _link_of(services, document)


async def list_links(
    services: Services, workspace: str, *, state: str | None = None, limit: int = 100, after: str | None = None
) -> Page[Link]:
    """Those that genjin made, oldest first. WeCom is not asked."""
    query = {"workspace": workspace} | ({"state": state.strip()} if state else {})
    found, following = await page(services.get(Links).collection, query, None, by="createdAt", limit=limit, after=after)
    return Page(items=[_link_of(services, document) for document in found], next=following)


def _check(kind: LinkKind, state: str, name: str, employees: Sequence[str]) -> None:
    if not state:
        raise InvalidInput("the state is empty: give the word by which flows will know these customers")
    if not state.isprintable():
        raise InvalidInput(f"the state {state!r} has an invisible character, which nobody would type in a flow")
    if not employees:
        raise InvalidInput("a link needs at least one employee")
    if kind == "code":
        _require_within(len(state), _CODE_STATE_CHARACTERS, "characters in the state")
    else:
        _require_within(len(state.encode()), _LINK_STATE_BYTES, "bytes in the state (a Chinese character takes 3)")
    _require_within(len(name), _NAME_CHARACTERS, "characters in the name")
    _require_within(len(employees), _MOST_EMPLOYEES[kind], "employees")


def _require_within(count: int, most: int, what: str) -> None:
    if count > most:
        raise InvalidInput(f"there are {count} {what}, over WeCom's limit of {most}")


def _link_of(services: Services, document: Document) -> Link:
    zone = services.settings.workspace(document["workspace"]).zone
    return Link.model_validate(document | {"createdAt": format_time(document["createdAt"], zone)})
