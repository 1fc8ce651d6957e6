"""Resume failed or expired instances at their step, by id or by filter.

The events stored since apply first, so one that was voided meanwhile sends nothing. With a filter, the count comes
first.
"""

from typing import Annotated

import typer

from adapters.mongo.filters import InstanceFilter
from cli.bulk import All, DryRun, change
from cli.filters import Customer, Flow, Jobs, Since, Step, Until, Version, not_blank, period, text_option
from cli.options import DEFAULT_WORKSPACE, Json, Workspace, Yes
from cli.project import operator, project_settings
from engine.operations.instances import retry


def command(
    instance: Annotated[str | None, typer.Argument(metavar="[ID]", callback=not_blank)] = None,
    flow: Flow = None,
    version: Version = None,
    status: Annotated[str | None, text_option("failed or expired. Default: both.", metavar="NAME")] = None,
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
        lambda services, wanted, dry: retry(services, workspace, wanted, by=operator(), dry_run=dry),
        InstanceFilter(
            id=instance,
            flow=flow,
            version=version,
            status=status,
            step=step,
            customer=customer,
            since=first,
            until=last,
            jobs=jobs,
        ),
        words=("Retry", "Retried", "job" if jobs else "instance"),
        everything=everything,
        dry_run=dry_run,
        yes=yes,
        as_json=as_json,
    )
