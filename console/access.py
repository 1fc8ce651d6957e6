"""Who is asking, and what they may do.

A route takes one of `Reader`, `Sender`, `Manager` and `Admin`, and acts in `visit.workspace` alone. Each of them
refuses a forged request, so a route needs no check of its own.
"""

import hashlib
import hmac
from dataclasses import dataclass
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from fastapi import Depends, Request

from adapters.mongo.console_sessions import ConsoleSessions, Person
from adapters.rights import Right, allows
from adapters.services import Services
from adapters.settings import Settings
from console.addresses import address, workspace_address, workspace_in_path
from console.language import Language, choose_language, in_language, translations
from genjin.errors import GenjinError

SESSION_COOKIE = "genjin_session"
LANGUAGE_COOKIE = "genjin_language"


class NotSignedIn(GenjinError):
    pass


class Forbidden(GenjinError):
    """Its message is already in the person's language."""


@dataclass(frozen=True)
class Guest:
    """A request from someone who need not be signed in."""

    request: Request

    @property
    def services(self) -> Services:
        services: Services = self.request.app.state.services
        return services

    @property
    def language(self) -> Language:
        return choose_language(self.request.cookies.get(LANGUAGE_COOKIE), self.request.headers.get("accept-language"))

    @property
    def here(self) -> str:
        """This page's address, to come back to. A form's answer has none."""
        if self.request.method != "GET":
            return "/"
        path, query = self.request.scope["raw_path"].decode(), self.request.scope["query_string"].decode("latin-1")
        return f"{path}?{query}" if query else str(path)

    def gettext(self, text: str, /, **values: object) -> str:
        """One of the console's own texts, with `%(name)s` filled in."""
        translated = translations(self.language).gettext(text)
        return translated % values if values else translated

    def sentence(self, text: str) -> str:
        """A sentence that the engine produced."""
        return in_language(text, self.language)


@dataclass(frozen=True)
class SignedIn(Guest):
    person: Person

    @property
    def actor(self) -> str:
        """The `by` of an operation."""
        return self.person.actor

    @property
    def csrf_token(self) -> str:
        """Proves that a request comes from one of this session's pages: another site cannot read the cookie."""
        return hmac.new(self.request.cookies[SESSION_COOKIE].encode(), b"csrf", hashlib.sha256).hexdigest()


@dataclass(frozen=True)
class Visit(SignedIn):
    """A request from a signed-in person, in a workspace that is theirs."""

    workspace: str

    @property
    def zone(self) -> ZoneInfo:
        return self.services.settings.workspace(self.workspace).zone

    def may(self, right: Right | str) -> bool:
        return allows(rights_in(self.services.settings, self.person, self.workspace), Right(right))

    def require(self, right: Right) -> None:
        if not self.may(right):
            raise Forbidden(
                self.gettext("You need the right %(right)s for this. Ask your administrator.", right=right.value)
            )

    def url_like_this(self, path: str | None = None, /, **changed: object) -> str:
        """This page's address, or another's, with this page's filters. It leads to the first page of a list."""
        query = {**self.request.query_params, "after": None, **changed}
        return self.url(path, **query) if path else address(self.here.partition("?")[0], **query)

    def url(self, path: str = "", /, **query: object) -> str:
        return workspace_address(self.workspace, path, **query)


def rights_in(settings: Settings, person: Person, workspace: str) -> frozenset[Right]:
    if person.corp_id is None:
        return frozenset(person.rights if person.only_workspace in (None, workspace) else ())
    listed = settings.workspace(workspace)
    # Two companies may each have an employee with the same id.
    is_their_company = listed.wecom is not None and listed.wecom.corp_id == person.corp_id
    return listed.rights_of(person.name) if is_their_company else frozenset()


async def _guest(request: Request) -> Guest:
    return Guest(request)


async def signed_in(request: Request) -> SignedIn:
    secret = request.cookies.get(SESSION_COOKIE)
    person = await Guest(request).services.get(ConsoleSessions).signed_in(secret) if secret else None
    if person is None:
        raise NotSignedIn
    request.state.visitor = visitor = SignedIn(request, person)
    if request.method not in ("GET", "HEAD"):
        await _refuse_if_forged(visitor)
    return visitor


async def _refuse_if_forged(visitor: SignedIn) -> None:
    request = visitor.request
    token = request.headers.get("x-csrf-token") or str((await request.form()).get("csrf", ""))
    if not hmac.compare_digest(token.encode(), visitor.csrf_token.encode()):
        raise Forbidden(
            visitor.gettext("Nothing was changed, because this did not come from a current page. Reload and try again.")
        )


def _visit_with(right: Right) -> Any:
    async def check(request: Request) -> Visit:
        visitor = await signed_in(request)
        visit = Visit(request, visitor.person, workspace_in_path(request.path_params["workspace"]))
        if not visit.may(Right.READ):
            raise Forbidden(visit.gettext("This workspace is not one of yours."))
        request.state.visitor = visit
        visit.require(right)
        return visit

    return Depends(check)


Anyone = Annotated[Guest, Depends(_guest)]
AnyoneSignedIn = Annotated[SignedIn, Depends(signed_in)]
Reader = Annotated[Visit, _visit_with(Right.READ)]
Sender = Annotated[Visit, _visit_with(Right.SEND_EVENTS)]
Manager = Annotated[Visit, _visit_with(Right.CAN_MANAGE_WORKFLOW)]
Admin = Annotated[Visit, _visit_with(Right.MANAGE_AUTOMATION)]
