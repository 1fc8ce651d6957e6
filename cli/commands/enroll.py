"""Start a flow for each row of a CSV file.

The header names the fields of the flow's trigger. Running it again, with this file or a changed one, enrols no one
twice. If any row is bad, nobody is enrolled.
"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from cli.filters import text_option
from cli.lists import Encoding, read_list
from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.output import counted, one_line, print_json, print_table, say
from cli.progress import progress_bars
from cli.project import operator, run_with_services
from engine.operations.enroll import Enrolled, enroll
from engine.wording import REFUSALS

_EXAMPLES = 10


def command(
    flow: Annotated[str, typer.Argument(metavar="FLOW", help="A published flow's name.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A CSV file with a header.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say who would start, and who not.")] = False,
    encoding: Encoding = "utf-8",
    campaign: Annotated[str | None, text_option("A new name lets the same people enrol again.", metavar="NAME")] = None,
    every_row: Annotated[bool, typer.Option("--all", help=f"List every row, not {_EXAMPLES} of each kind.")] = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    raw = read_list(file)
    with progress_bars() as progress:
        result = run_with_services(
            lambda services: enroll(
                services,
                workspace,
                flow,
                raw,
                by=operator(),
                file=file.name,
                encoding=encoding,
                campaign=campaign or "",
                dry_run=dry_run,
                examples=sys.maxsize if every_row else _EXAMPLES,
                progress=lambda done, total: progress("Checking" if dry_run else "Enrolling", done, total),
            )
        )
    if as_json:
        print_json(result)
    else:
        _print(result, every_row=every_row)


def _print(result: Enrolled, *, every_row: bool) -> None:
    will = "would" if result.dry_run else "will"
    say(f"{counted(result.rows, 'row')} for {result.flow}, version {result.version}:")
    others = [
        (result.already_enrolled, "enrolled before, and left alone"),
        (result.repeated, "repeated in the file"),
        *((count, f"{will} not start: {REFUSALS[reason]}") for reason, count in result.refused.items()),
    ]
    print_table((), [(result.starting, f"{will} start"), *(row for row in others if row[0])], indent="  ")
    if result.absent_columns:
        say(f"The file has no column for {one_line(', '.join(result.absent_columns))}, so the flow reads null there.")
    if busiest := result.busiest_employee:
        who = f"The busiest employee, {one_line(busiest.employee_id)}," if busiest.employee_id else "Employees"
        cost = f"{counted(busiest.taps, 'tap')} for {counted(busiest.messages, 'message')}"
        say(f"{who} would make {cost} in the first {busiest.days} days, if no customer answers.")
    listed = result.dry_run or every_row
    words = {"starting": "starts", "alreadyEnrolled": "enrolled before"}
    rows = [
        (row.line, row.instance, words.get(row.outcome, row.detail))
        for row in result.examples
        if listed or row.outcome not in words
    ]
    if rows:
        say()
        print_table(("LINE", "INSTANCE", "OUTCOME"), rows, indent="  ")
        if len(result.examples) < result.rows:
            say("  --all lists every row.")
    say("\nThis was a dry run: nobody was enrolled." if result.dry_run else "\n`genjin stats` shows how they get on.")
