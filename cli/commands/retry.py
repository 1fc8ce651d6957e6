"""Resume failed or expired instances at their step, by id or by filter.

The events stored since apply first, so one that was voided meanwhile sends nothing. With a filter, the count comes
first.
"""

from adapters.mongo.filters import InstanceFilter
from cli.bulk import All, DryRun, OptionalId, change
from cli.filters import Filters, with_filters
from cli.options import Json, WorkspaceOfId, Yes
from engine.operations.instances import retry


@with_filters
def command(
    filters: Filters[InstanceFilter],
    instance: OptionalId = None,
    everything: All = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    workspace: WorkspaceOfId = None,
    as_json: Json = False,
) -> None:
    change(
        retry,
        instance,
        filters,
        words=("Retry", "Retried", "job" if filters.written["jobs"] else "instance"),
        workspace=workspace,
        everything=everything,
        dry_run=dry_run,
        yes=yes,
        as_json=as_json,
    )
