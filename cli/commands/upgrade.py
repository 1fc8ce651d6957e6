"""Give running instances the wording of the live version.

The two versions may differ only in `with` values and the title. Timers and ctx are kept, and tasks that the employee
has not sent yet are replaced.
"""

from typing import Annotated

import typer

from cli.bulk import DryRun
from cli.filters import LARGEST_NUMBER
from cli.options import DEFAULT_WORKSPACE, Json, Workspace, Yes, confirm
from cli.output import counted, note, one_line, print_json, say
from cli.project import operator, run_with_services
from engine.operations.upgrade import Upgraded, upgrade


def command(
    flow: Annotated[str, typer.Argument(metavar="FLOW")],
    old: Annotated[
        int | None,
        typer.Option("--from", metavar="VERSION", min=1, max=LARGEST_NUMBER, help="Default: every other version."),
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    def run(*, dry_run: bool) -> Upgraded:
        return run_with_services(
            lambda services: upgrade(services, workspace, flow, old=old, by=operator(), dry_run=dry_run)
        )

    result = run(dry_run=True)
    for move in () if as_json else result.moves:
        say(f"{counted(move.instances, 'instance')} on version {move.version}:")
        for change in move.changes:
            say(f"  {one_line(change)}")
    if not dry_run:
        if result.instances:
            confirm(f"Move {counted(result.instances, 'instance')} to version {result.version}?", yes=yes)
        result = run(dry_run=False)
    if as_json:
        print_json(result)
    elif not result.moves:
        say(f"No running instance of {flow} needs to move to version {result.version}.")
    elif dry_run:
        say("This was a dry run: nothing was changed.")
    else:
        say(f"Moved {counted(result.instances, 'instance')} to version {result.version}.")
    if result.tasks_left:
        note(f"{counted(result.tasks_left, 'unsent task')} may still have the old wording. Check that a worker runs.")
