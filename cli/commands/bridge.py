"""Run a bridge: takes callbacks, API calls and queue messages.

Start as many as you need. SIGTERM lets the requests under way finish.
"""

from typing import Annotated

import typer

from adapters.dead_letter_signals import count_from_zero
from cli.project import project_settings
from workers.bridge import run_bridge


def command(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 8080,
    host: Annotated[str, typer.Option(help="The address to listen on: 0.0.0.0 in a container.")] = "127.0.0.1",
) -> None:
    count_from_zero()
    run_bridge(project_settings(), host=host, port=port)
