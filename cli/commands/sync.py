"""Raise the removals and departures whose callbacks were lost.

Compares live instances with WeCom's contacts. WeCom still lists a customer who removed the employee, so only
removals by the employee, transfers and departed employees can be found. Exits 1 if something could not be checked.
"""

from functools import partial
from typing import Annotated

import stamina.instrumentation
import typer

from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.output import counted, note, print_json, print_table, say
from cli.project import run_with_services
from engine.operations.sync import sync_contacts


def command(
    employee: Annotated[str | None, typer.Option(help="Only this employee's customers.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what is missing, and raise nothing.")] = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    # stamina would log each retry to standard output, among the results.
    stamina.instrumentation.set_on_retry_hooks([lambda retry: note(f"Trying again: {retry.caused_by}")])
    result = run_with_services(partial(sync_contacts, workspace=workspace, employee=employee, dry_run=dry_run))
    if as_json:
        print_json(result)
    else:
        if events := result["events"]:
            rows = ((event["type"], event["employeeId"], event.get("customerId")) for event in events)
            print_table(("EVENT", "EMPLOYEE", "CUSTOMER"), rows)
        verb = "would raise" if dry_run else "raised"
        say(f"Checked {counted(result['checked'], 'contact')}, and {verb} {counted(len(events), 'event')}.")
        for problem in result["problems"]:
            note(f"Could not check a customer of {problem['employeeId']}: {problem['message']}")
    if result["problems"]:
        raise typer.Exit(1)
