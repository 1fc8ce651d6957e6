"""Signing in and out, and the choice of a workspace and a language."""

import hmac
import secrets
from typing import Annotated
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Form, Query
from starlette.responses import Response

from adapters.mongo.console_sessions import ConsoleSessions, Person
from adapters.mongo.workspaces import Workspaces
from adapters.rights import Right, allows
from adapters.wecom.api import Api
from adapters.wecom.login import employee_who_signed_in, login_address
from console.access import LANGUAGE_COOKIE, SESSION_COOKIE, Anyone, AnyoneSignedIn, Guest, rights_in
from console.addresses import own_address, workspace_address
from console.language import Language
from console.rendering import redirect, render, set_cookie
from genjin.crm.messages import DEFAULT_WORKSPACE
from genjin.durations import DAY, MINUTE, SECOND, parse_duration
from genjin.errors import ActionError

router = APIRouter()

_ATTEMPT_COOKIE = "genjin_sign_in"
_ATTEMPT_LASTS = 10 * MINUTE
_Next = Annotated[str | None, Query(alias="next")]


@router.get("/")
async def home(visitor: AnyoneSignedIn) -> Response:
    workspaces = await _workspaces_of(visitor, visitor.person)
    if len(workspaces) == 1:
        return redirect(workspace_address(workspaces[0], "/"))
    return render(visitor, "workspaces.html", workspaces={name: workspace_address(name, "/") for name in workspaces})


@router.get("/sign-in")
async def sign_in_page(guest: Anyone, wanted: _Next = None) -> Response:
    return _sign_in_page(guest, wanted=wanted)


@router.get("/sign-in/link")
async def sign_in_by_link(guest: Anyone, key: str = "") -> Response:
    sessions = guest.services.get(ConsoleSessions)
    if person := await sessions.use_link(key):
        return await _begin_session(guest, person, "/")
    if await sessions.signed_in(guest.request.cookies.get(SESSION_COOKIE, "")):
        return redirect("/")
    return _sign_in_page(guest, problem=guest.gettext("This link has been used or has expired. Ask for a new one."))


@router.get("/sign-in/wecom")
async def leave_for_wecom(guest: Anyone, workspace: str = "", wanted: _Next = None) -> Response:
    offered = _workspaces_with_wecom(guest)
    workspace = workspace.strip() or (offered[0] if len(offered) == 1 else "")
    app = guest.services.settings.workspace(workspace).wecom
    if app is None or workspace not in offered:
        problem = guest.gettext("No workspace of that name offers signing in with WeCom.")
        return _sign_in_page(guest, wanted=wanted, problem=problem)
    here = (guest.services.settings.console.url or str(guest.request.base_url)).rstrip("/")
    attempt = {"state": secrets.token_hex(16), "workspace": workspace, "next": own_address(wanted)}
    inside_wecom = "wxwork" in guest.request.headers.get("user-agent", "").lower()
    target = login_address(app, back_to=f"{here}/sign-in/back", state=attempt["state"], inside_wecom=inside_wecom)
    # The content security policy forbids a form to end at another site, so a page is shown that leads there.
    response = render(guest, "leaving.html", target=target)
    response.headers["Refresh"] = f"0; url={target}"
    set_cookie(guest, response, _ATTEMPT_COOKIE, urlencode(attempt), seconds=_ATTEMPT_LASTS // SECOND)
    return response


@router.get("/sign-in/back")
async def return_from_wecom(guest: Anyone, code: str = "", state: str = "") -> Response:
    attempt = dict(parse_qsl(guest.request.cookies.get(_ATTEMPT_COOKIE, "")))
    # Without this, a stranger's link could sign the browser in under the stranger's name.
    if not code or not state or not hmac.compare_digest(state.encode(), attempt.get("state", "").encode()):
        return _sign_in_page(guest, problem=guest.gettext("Signing in was not finished in time. Try again."))
    try:
        api = Api(guest.services, attempt.get("workspace", ""))
        employee = await employee_who_signed_in(api, code)
    except ActionError as error:
        return _sign_in_page(guest, problem=guest.sentence(error.message))
    if employee is None:
        return _sign_in_page(guest, problem=guest.gettext("Only the company's own employees can sign in."))
    person = Person(name=employee, corp_id=api.app.corp_id)
    if not await _workspaces_of(guest, person):
        problem = guest.gettext(
            "%(name)s may not use the console. Ask your administrator to add you to console_users.", name=employee
        )
        return _sign_in_page(guest, problem=problem)
    response = await _begin_session(guest, person, own_address(attempt.get("next")))
    response.delete_cookie(_ATTEMPT_COOKIE)
    return response


@router.post("/sign-out")
async def sign_out(visitor: AnyoneSignedIn, everywhere: Annotated[bool, Form()] = False) -> Response:
    sessions = visitor.services.get(ConsoleSessions)
    await sessions.end(visitor.request.cookies[SESSION_COOKIE])
    if everywhere:
        await sessions.end_all_of(visitor.person)
    response = redirect("/sign-in", notice=visitor.gettext("You have signed out."))
    response.delete_cookie(SESSION_COOKIE)
    return response


@router.get("/language/{language}")
async def switch_language(guest: Anyone, language: Language, wanted: _Next = None) -> Response:
    response = redirect(own_address(wanted))
    set_cookie(guest, response, LANGUAGE_COOKIE, language, seconds=365 * DAY // SECOND)
    return response


def _sign_in_page(guest: Guest, *, wanted: str | None = None, problem: str = "") -> Response:
    # The names are not shown, since they may be those of other companies.
    offered = len(_workspaces_with_wecom(guest))
    return render(guest, "sign_in.html", status=403 if problem else 200, offered=offered, next=wanted, problem=problem)


async def _begin_session(guest: Guest, person: Person, wanted: str) -> Response:
    lifetime = parse_duration(guest.services.settings.console.session_lasts)
    secret = await guest.services.get(ConsoleSessions).add("session", person, lifetime_ms=lifetime)
    response = redirect(wanted)
    set_cookie(guest, response, SESSION_COOKIE, secret, seconds=max(lifetime // SECOND, 1))
    return response


def _workspaces_with_wecom(guest: Guest) -> list[str]:
    return [name for name, each in guest.services.settings.workspaces.items() if each.wecom and each.console_users]


async def _workspaces_of(guest: Guest, person: Person) -> list[str]:
    settings = guest.services.settings
    if person.only_workspace is not None:
        return [person.only_workspace]
    names = set(settings.workspaces)
    if person.corp_id is None:
        names.update(await guest.services.get(Workspaces).with_instances())
        names = names or {DEFAULT_WORKSPACE}
    return sorted(name for name in names if allows(rights_in(settings, person, name), Right.READ))
