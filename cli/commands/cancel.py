"""End running instances, by id or by filter.

Each withdraws what it can, such as a task that the employee has not sent. With a filter, the count comes first.
"""

from typing import Annotated

import typer

from adapters.mongo.filters import InstanceFilter
from cli.bulk import All, DryRun, change
from cli.filters import Customer, Flow, Jobs, Since, Step, Until, Version, not_blank, period
from cli.options import DEFAULT_WORKSPACE, Json, Workspace, Yes
from cli.project import operator, project_settings
from engine.operations.instances import cancel


def command(
    instance: Annotated[str | None, typer.Argument(metavar="[ID]", callback=not_blank)] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Kept with each instance.")] = None,
    flow: Flow = None,
    version: Version = None,
    step: Step = None,
    customer: Customer = None,
    since: Since = None,
    until: Until = None,
    jobs: Jobs = False,
    everything: All = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    first, last = period(project_settings(), workspace, since, until)
    change(
        lambda services, wanted, dry: cancel(services, workspace, wanted, by=operator(), reason=reason, dry_run=dry),
        InstanceFilter(
            id=instance, flow=flow, version=version, step=step, customer=customer, since=first, until=last, jobs=jobs
        ),
        words=("Cancel", "Cancelled", "running job" if jobs else "running instance"),
        everything=everything,
        dry_run=dry_run,
        yes=yes,
        as_json=as_json,
    )
