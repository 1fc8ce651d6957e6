"""Make a bearer token for the HTTP API.

It is good for one workspace. Without --right it can only send events and read.
"""

from typing import Annotated

import typer

from adapters.api_tokens import ApiTokens, Right
from adapters.clock import now_ms
from adapters.services import Services
from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.output import print_json, say
from cli.project import operator, project_settings
from genjin.durations import SECOND, parse_duration
from genjin.errors import InvalidInput
from genjin.times import format_time


def command(
    rights: Annotated[list[Right] | None, typer.Option("--right", help="What it may do. Repeat for more.")] = None,
    subject: Annotated[str | None, typer.Option(help="Who holds it, for the audit. Default: you.")] = None,
    expires: Annotated[str, typer.Option(metavar="DURATION", help="How long it lasts.")] = "30d",
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    lifetime = parse_duration(expires)
    if lifetime < SECOND:
        raise InvalidInput("--expires is at least 1s")
    rights = rights or [Right.SEND_EVENTS, Right.READ]
    subject = operator().removeprefix("cli:") if subject is None else subject
    expires_at = format_time((now_ms() + lifetime) // SECOND * SECOND)
    tokens = Services(project_settings()).get(ApiTokens)
    token = tokens.mint(workspace=workspace, subject=subject, rights=rights, lifetime_ms=lifetime)
    if as_json:
        print_json(
            {"token": token, "workspace": workspace, "subject": subject, "rights": rights, "expiresAt": expires_at}
        )
    else:
        say(token)
