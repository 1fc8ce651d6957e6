"""Seal stored secrets again under the present secret_key.

Run it once every process has the new key as secret_key and the old one in previous_secret_keys.
When it succeeds, nothing that is stored needs the old key.
"""

from typing import Annotated

import typer

from cli.options import Json
from cli.output import counted, print_json, say
from cli.project import run_with_services
from engine.operations.reseal import reseal
from genjin.errors import Conflict


def command(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the values under an old key.")] = False,
    as_json: Json = False,
) -> None:
    counts = run_with_services(lambda services: reseal(services, dry_run=dry_run))
    if as_json:
        print_json(counts)
    elif dry_run:
        say(f"{counted(counts.remaining, 'value')} to reseal.")
    else:
        say(f"Resealed {counted(counts.resealed, 'value')}.")
    if counts.unreadable:
        raise Conflict(f"no key opens {counted(counts.unreadable, 'value')}: add theirs to previous_secret_keys")
    if counts.remaining and not dry_run:
        raise Conflict("a process is still sealing with an old key: give each the new secret_key, and run this again")
    if not as_json and not counts.remaining:
        say("Nothing stored needs previous_secret_keys. API tokens minted under those keys stop working without them.")
