"""Run this project on local servers, and publish its flows as you save them.

Temporal, MongoDB, RabbitMQ, a worker, a bridge and the console listen on loopback, and keep their data in .genjin/.
A workspace with no WeCom settings gets a sandbox. Other commands run in this folder use this stack. Ctrl-C stops
everything.
"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from cli.dev.signals import StopRequest
from cli.options import DEFAULT_WORKSPACE, Workspace
from cli.output import note, say
from genjin.errors import NotFound


def command(
    servers_only: Annotated[bool, typer.Option("--servers-only", help="Start no worker, bridge or console.")] = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
) -> None:
    with StopRequest() as stop, suppress(KeyboardInterrupt):
        # Imported here, so that a signal during these slow imports is a clean stop too.
        from adapters.settings import SETTINGS_FILE
        from cli.dev.serving import Project, print_addresses
        from cli.dev.session import DevSession
        from cli.flow_files import DEFAULT_FOLDER

        if not (Path(SETTINGS_FILE).exists() or DEFAULT_FOLDER.is_dir()):
            raise NotFound(f"this folder has neither {SETTINGS_FILE} nor {DEFAULT_FOLDER}/: run `genjin init` first")
        with DevSession(Path.cwd(), workspace=workspace, servers_only=servers_only) as session:
            project = Project(session)
            project.publish()
            session.announce()
            say("\nReady. Ctrl-C stops everything.")
            print_addresses(session)
            if servers_only:
                bridge, console = f"bridge --port {session.bridge_port}", f"console --port {session.console_port}"
                say(f"\nStart `genjin worker`, `genjin {bridge}` and `genjin {console}` in this folder.")
            if sandbox := session.sandbox_urls.get(workspace):
                customer = """-d '{"employee": "li", "customer": "c1"}'"""
                say(f"\nAdd a customer, then try `genjin list`:\n  curl {sandbox}/sandbox/add_customer {customer}")
            try:
                project.follow(stop)
            finally:
                note("Stopping...")
