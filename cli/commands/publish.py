"""Make flow files live, all of them or none.

New instances start on the new version, and running ones keep theirs. Unchanged content is left as it is.
"""

from pathlib import Path
from typing import Annotated

import typer

from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.output import print_json
from cli.project import operator, run_with_services
from cli.publishing import print_published, read_flows
from engine.operations.versions import publish


def command(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Flow files and folders.")],
    force: Annotated[bool, typer.Option("--force", help="Publish content that was rolled back.")] = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    texts = read_flows(paths)
    published = run_with_services(lambda services: publish(services, workspace, texts, by=operator(), force=force))
    (print_json if as_json else print_published)(published)
