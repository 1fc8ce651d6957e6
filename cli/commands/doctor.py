"""Check the servers, WeCom's credentials and permissions, and the flows' events.

Sends no message. Exits 1 if a check fails; a warning does not fail.
"""

from typing import Annotated

import typer

from cli.options import Json
from cli.output import print_json, print_table
from cli.project import run_with_services
from engine.reports.doctor import examine


def command(
    workspace: Annotated[str | None, typer.Option("--workspace", "-w", help="Default: all in the settings.")] = None,
    as_json: Json = False,
) -> None:
    checks = run_with_services(lambda services: examine(services, workspace), connect=False)
    if as_json:
        print_json(checks)
    else:
        print_table((), ((each.status, each.check, each.detail) for each in checks))
    if any(each.status == "failed" for each in checks):
        raise typer.Exit(1)
