"""Make a bearer token for the HTTP API, or revoke one.

A token is good for one workspace, unless it is made with --all-workspaces. Without --right it can only send events
and read. genjin keeps no list of tokens, so note a token's id: with it you can revoke a token that you no longer have.
"""

import sys
from typing import Annotated

import typer

from adapters.api_tokens import ApiTokens, Right
from adapters.clock import now_ms
from adapters.services import Services
from cli.options import DEFAULT_WORKSPACE, AllWorkspaces, Json, OptionalWorkspace, one_or_all
from cli.output import note, print_json, say
from cli.project import operator, project_settings, run_with_services
from genjin.durations import SECOND, parse_duration
from genjin.errors import InvalidInput
from genjin.times import format_time


def command(
    rights: Annotated[list[Right] | None, typer.Option("--right", help="What it may do. Repeat for more.")] = None,
    subject: Annotated[str | None, typer.Option(help="Who has it, for the audit. Default: you.")] = None,
    expires: Annotated[str | None, typer.Option(metavar="DURATION", help="How long it lasts. Default: 30d.")] = None,
    revoke: Annotated[
        str | None, typer.Option(metavar="TOKEN|ID", help="Revoke this one instead. - reads standard input.")
    ] = None,
    workspace: OptionalWorkspace = None,
    all_workspaces: AllWorkspaces = False,
    as_json: Json = False,
) -> None:
    if revoke is not None:
        if rights or subject or expires or all_workspaces:
            raise InvalidInput("--revoke ends one token, and takes none of the options for making one")
        _revoke(sys.stdin.read() if revoke == "-" else revoke, workspace or DEFAULT_WORKSPACE, as_json=as_json)
        return
    lifetime = parse_duration("30d" if expires is None else expires)
    if lifetime < SECOND:
        raise InvalidInput("--expires is at least 1s")
    workspace, rights = one_or_all(workspace, all_workspaces), rights or [Right.SEND_EVENTS, Right.READ]
    subject = operator().removeprefix("cli:") if subject is None else subject
    expires_at = format_time((now_ms() + lifetime) // SECOND * SECOND)
    tokens = Services(project_settings()).get(ApiTokens)
    token = tokens.mint(workspace=workspace, subject=subject, rights=rights, lifetime_ms=lifetime)
    token_id = tokens.id_of(token)
    if as_json:
        about = {"workspace": workspace, "subject": subject, "rights": rights, "expiresAt": expires_at}
        print_json({"token": token, "id": token_id, **about})
    else:
        say(token)
        note(f"To revoke it: genjin token --revoke {token_id}")


def _revoke(token_or_id: str, workspace: str, *, as_json: bool) -> None:
    from engine.operations.tokens import revoke_token  # Slow to import, and making a token needs no server.

    revoked = run_with_services(lambda services: revoke_token(services, workspace, token_or_id, by=operator()))
    if as_json:
        print_json(revoked)
    else:
        say(f"Revoked the token {revoked.id}. Every bridge refuses it now.")
