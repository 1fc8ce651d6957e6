"""End running instances, by id or by filter.

Each withdraws what it can, such as a task that the employee has not sent. With a filter, the count comes first.
"""

from functools import partial
from typing import Annotated

import typer

from adapters.mongo.filters import InstanceFilter
from cli.bulk import All, DryRun, OptionalId, change
from cli.filters import Filters, with_filters
from cli.options import Json, WorkspaceOfId, Yes
from engine.operations.instances import cancel


@with_filters
def command(
    filters: Filters[InstanceFilter],
    instance: OptionalId = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Kept with each instance.")] = None,
    everything: All = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    workspace: WorkspaceOfId = None,
    as_json: Json = False,
) -> None:
    change(
        partial(cancel, reason=reason),
        instance,
        filters,
        words=("Cancel", "Cancelled", "running job" if filters.written["jobs"] else "running instance"),
        workspace=workspace,
        everything=everything,
        dry_run=dry_run,
        yes=yes,
        as_json=as_json,
    )
