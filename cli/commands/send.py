"""Send one event.

For example: genjin send deal.won --data '{"customerId": "c1"}'
"""

import codecs
import sys
from pathlib import Path
from typing import Annotated

import typer

from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.output import print_json, say
from cli.project import run_with_services
from engine.operations.submit import submit_events
from genjin import limits
from genjin.jsondata import parse_json


def command(
    kind: Annotated[str, typer.Argument(metavar="TYPE", help="A name with a dot in it, such as deal.won.")],
    data: Annotated[str, typer.Option(metavar="JSON", help="A JSON object, @FILE, or - for standard input.")] = "{}",
    event_id: Annotated[str | None, typer.Option("--id", help="An id that was stored before is dropped.")] = None,
    time: Annotated[str | None, typer.Option(help="When it happened. Default: now.")] = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    event = {"id": event_id, "type": kind, "time": time, "data": parse_json(_read(data), "--data")}
    result = run_with_services(
        lambda services: submit_events(services, workspace, event, source="operator"), connect=False
    )
    if as_json:
        print_json(result)
    elif result.stored:
        say(f"Stored {kind} as {result.ids[0]}.")
    else:
        say(f"Dropped: an event with the id {event_id} was stored before.")


def _read(data: str) -> bytes | str:
    if data != "-" and not data.startswith("@"):
        return data
    with sys.stdin.buffer if data == "-" else Path(data[1:]).open("rb") as file:
        raw = file.read(limits.REQUEST_BYTES + 1)
    limits.require_within(len(raw), limits.REQUEST_BYTES, "--data")
    return raw.removeprefix(codecs.BOM_UTF8)
