"""Make flow files live, all of them or none.

New instances start on the new version, and running ones keep theirs. Unchanged content is left as it is.
"""

from pathlib import Path
from typing import Annotated

import typer

from cli.options import AllWorkspaces, Json, OptionalWorkspace, one_or_all
from cli.output import print_error, print_json
from cli.project import operator, run_with_services
from cli.publishing import print_published, read_flows
from engine.operations.versions import publish, publish_everywhere


def command(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Flow files and folders.")],
    force: Annotated[bool, typer.Option("--force", help="Publish content that was rolled back.")] = False,
    workspace: OptionalWorkspace = None,
    all_workspaces: AllWorkspaces = False,
    as_json: Json = False,
) -> None:
    only, texts = one_or_all(workspace, all_workspaces), read_flows(paths)
    show = print_json if as_json else print_published
    if only:
        show(run_with_services(lambda services: publish(services, only, texts, by=operator(), force=force)))
        return
    result = run_with_services(lambda services: publish_everywhere(services, texts, by=operator(), force=force))
    show(result.published)
    for reason in dict.fromkeys(result.refused.values()):
        names = [name for name, refused_for in result.refused.items() if refused_for == reason]
        print_error(f"nothing was published in {', '.join(names)}:\n{reason}")
    if result.refused:
        raise typer.Exit(1)
