"""Make flow files live, all of them or none.

New instances start on the new version, and running ones keep theirs. Unchanged content is left as it is. For a
scheduled flow, it also counts today's audience.
"""

from pathlib import Path
from typing import Annotated

import typer

from adapters.services import Services
from cli.options import AllWorkspaces, Json, OptionalWorkspace, one_or_all
from cli.output import print_error, print_json
from cli.project import operator, run_with_services
from cli.publishing import print_audiences, print_published, read_flows
from engine.operations.versions import PublishedEverywhere, publish, publish_everywhere
from engine.reports.flows import live_flow


def command(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Flow files and folders.")],
    force: Annotated[
        bool, typer.Option("--force", help="Publish content that was rolled back, or replace one made in the console.")
    ] = False,
    workspace: OptionalWorkspace = None,
    all_workspaces: AllWorkspaces = False,
    as_json: Json = False,
) -> None:
    only, texts = one_or_all(workspace, all_workspaces), read_flows(paths)

    async def publish_and_report(services: Services) -> PublishedEverywhere:
        if only:
            published = await publish(services, only, texts, by=operator(), force=force)
            result = PublishedEverywhere(published=published, refused={})
        else:
            result = await publish_everywhere(services, texts, by=operator(), force=force)
        if as_json:
            print_json(result.published)
            return result
        print_published(result.published)
        for each in result.published:
            where = each.workspace or only or ""
            flow = await live_flow(services, where, each.flow)
            await print_audiences(services, where, [flow], prefix="" if only else f"{where}: ")
        return result

    result = run_with_services(publish_and_report)
    for reason in dict.fromkeys(result.refused.values()):
        names = [name for name, refused_for in result.refused.items() if refused_for == reason]
        print_error(f"nothing was published in {', '.join(names)}:\n{reason}")
    if result.refused:
        raise typer.Exit(1)
