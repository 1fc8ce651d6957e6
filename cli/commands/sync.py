"""Import customers and employees from WeCom, and raise the removals whose callbacks were lost.

A worker also does this every night. If it is interrupted, running it again goes on where it stopped. WeCom still lists
a customer who removed the employee, so only removals by the employee, transfers and departed employees can be found.
Exits 1 if something could not be read.
"""

from typing import Annotated

import stamina.instrumentation
import typer

from cli.filters import text_option
from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.output import counted, note, print_json, print_table, say
from cli.progress import progress_bars
from cli.project import run_with_services
from engine.operations.sync import Synced, sync_customers


def command(
    employee: Annotated[str | None, text_option("Only this employee's customers.", metavar="ID")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what is missing, and change nothing.")] = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    # stamina would log each retry to standard output, among the results.
    stamina.instrumentation.set_on_retry_hooks([lambda retry: note(f"Trying again: {retry.caused_by}")])
    with progress_bars() as progress:
        result = run_with_services(
            lambda services: sync_customers(
                services,
                workspace,
                employee=employee,
                dry_run=dry_run,
                progress=lambda stage, done: progress(stage.capitalize(), done, None),
            )
        )
    if as_json:
        print_json(result)
    else:
        _print(result, dry_run=dry_run)
    if result.problems:
        raise typer.Exit(1)


def _print(result: Synced, *, dry_run: bool) -> None:
    if result.resumed:
        say("An earlier import had been interrupted, and this one went on with it.")
    if result.events:
        rows = ((event.type, event.employee_id, event.customer_id) for event in result.events)
        print_table(("EVENT", "EMPLOYEE", "CUSTOMER"), rows)
    imported, dropped, raised = ("Read", "would drop", "would raise") if dry_run else ("Imported", "dropped", "raised")
    found = f"{counted(result.contacts, 'contact')} of {counted(result.employees, 'employee')}"
    say(f"{imported} {found}, and {dropped} {result.dropped} that WeCom no longer has.")
    say(f"Checked {counted(result.checked, 'running instance')}, and {raised} {counted(len(result.events), 'event')}.")
    for problem in result.problems:
        whose = f"With the customers of {problem.employee_id}" if problem.employee_id else "With the list of employees"
        note(f"{whose}: {problem.message}")
