"""Print a link that signs one person in to the console, or end a person's sessions.

The link works once. Without --right it gives every right in one workspace.
"""

from typing import Annotated

import typer

from adapters.clock import now_ms
from adapters.console_settings import USUAL_PORT
from adapters.mongo.audit import Audit
from adapters.mongo.console_sessions import ConsoleSessions, Person
from adapters.rights import Right, allows
from adapters.services import Services
from cli.options import DEFAULT_WORKSPACE, AllWorkspaces, Json, OptionalWorkspace, one_or_all
from cli.output import print_json, say
from cli.project import operator, run_with_services
from console.links import sign_in_link
from genjin.durations import DAY, SECOND, parse_duration
from genjin.errors import InvalidInput
from genjin.times import format_time


def command(
    rights: Annotated[list[Right] | None, typer.Option("--right", help="What they may do. Repeat for more.")] = None,
    subject: Annotated[str | None, typer.Option(help="Whom it is for, as the audit names them. Default: you.")] = None,
    expires: Annotated[str, typer.Option(metavar="DURATION", help="How long the link works, up to 1d.")] = "10m",
    end: Annotated[
        str | None, typer.Option(metavar="NAME", help="End this person's sessions and unused links instead.")
    ] = None,
    workspace: OptionalWorkspace = None,
    all_workspaces: AllWorkspaces = False,
    as_json: Json = False,
) -> None:
    if end is not None:
        if rights or subject or all_workspaces:
            raise InvalidInput("--end takes none of the options for making a link")
        ended = run_with_services(lambda services: _end(services, workspace or DEFAULT_WORKSPACE, end))
        print_json({"ended": ended}) if as_json else say(f"Sessions and links of {end} that were ended: {ended}")
        return
    lifetime = parse_duration(expires)
    if not SECOND <= lifetime <= DAY:
        raise InvalidInput("--expires is between 1s and 1d")
    person = Person(
        name=operator().removeprefix("cli:") if subject is None else subject.strip(),
        only_workspace=one_or_all(workspace, all_workspaces),
        rights=tuple(rights or [Right.MANAGE_AUTOMATION]),
    )
    if not person.name:
        raise InvalidInput("a link needs a subject: the audit names it as the maker of each change")
    if not allows(person.rights, Right.READ):
        raise InvalidInput("every page of the console needs the right read: add --right read")
    url = run_with_services(lambda services: _make(services, person, lifetime))
    print_json({"url": url, "expiresAt": format_time(now_ms() + lifetime)}) if as_json else say(url)


async def _make(services: Services, person: Person, lifetime_ms: int) -> str:
    console_url = services.settings.console.url or f"http://127.0.0.1:{USUAL_PORT}"
    link = await sign_in_link(services, console_url, person, lifetime_ms=lifetime_ms)
    detail = f"{person.name}: {', '.join(person.rights)}"
    await services.get(Audit).add(person.only_workspace or DEFAULT_WORKSPACE, operator(), "console-link", detail=detail)
    return link


async def _end(services: Services, workspace: str, name: str) -> int:
    if ended := await services.get(ConsoleSessions).end_all_named(name):
        await services.get(Audit).add(workspace, operator(), "end-sessions", detail=name)
    return ended
