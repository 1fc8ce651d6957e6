"""Run the web console, where operators build, check and watch flows.

Start as many as you need. People sign in with WeCom, or by a link from `genjin console-link`.
"""

from typing import Annotated

import typer

from adapters.console_settings import USUAL_PORT
from cli.project import project_settings
from workers.console import run_console


def command(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = USUAL_PORT,
    host: Annotated[str, typer.Option(help="The address to listen on: 0.0.0.0 in a container.")] = "127.0.0.1",
) -> None:
    run_console(project_settings(), host=host, port=port)
