"""Draw flows as Mermaid charts, with no server.

One flow is printed as the chart alone. Several are printed as Markdown, with a chart for each.
"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from cli.flow_files import find_flow_files, load_flow_files
from cli.options import Json
from cli.output import print_json, say
from genjin.language.graph import graph_of, mermaid


def command(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="PATH...", help="Flow files and folders. Default: flows.")
    ] = None,
    as_json: Json = False,
) -> None:
    flows = [each.flow for each in load_flow_files(find_flow_files(paths or []))]
    if as_json:
        print_json([{"flow": flow.name, **asdict(graph_of(flow)), "mermaid": mermaid(flow)} for flow in flows])
    elif len(flows) == 1:
        say(mermaid(flows[0]))
    else:
        say("\n\n".join(f"## {flow.name}\n\n```mermaid\n{mermaid(flow)}\n```" for flow in flows))
