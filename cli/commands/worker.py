"""Run a worker: routes events, and runs flows and jobs.

Start as many as you need. SIGTERM lets the calls under way finish.
"""

from typing import Annotated

import typer

from adapters.dead_letter_signals import count_from_zero
from cli.project import project_settings
from workers.worker import run_worker


def command(
    no_router: Annotated[bool, typer.Option("--no-router", help="Leave the inbox to other workers.")] = False,
    metrics_port: Annotated[int | None, typer.Option(min=1, max=65535, help="Serve /metrics and /readyz here.")] = None,
    metrics_host: Annotated[str, typer.Option(help="The address for them: 0.0.0.0 in a container.")] = "127.0.0.1",
) -> None:
    count_from_zero()
    run_worker(project_settings(), routing=not no_router, metrics_port=metrics_port, metrics_host=metrics_host)
