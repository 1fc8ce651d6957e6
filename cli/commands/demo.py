"""Play a few customers and a CRM event on local servers, and show what happened.

WeCom is a sandbox, so nothing leaves this machine, and nothing is kept. On a terminal the demo stays up until
Ctrl-C, so that you can look around.
"""

import shlex
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import httpx

from adapters.services import Services
from cli.demo.crm import play_crm
from cli.demo.customers import play_customers
from cli.demo.project import demo_project
from cli.demo.stage import Stage
from cli.dev.serving import Project, print_addresses
from cli.dev.session import DevSession
from cli.dev.signals import StopRequest
from cli.output import note, say
from cli.project import run_with_services


def command() -> None:
    async def play(services: Services) -> None:
        async with httpx.AsyncClient(timeout=30, trust_env=False) as http:
            stage = Stage(
                services=services,
                http=http,
                bridge_url=session.bridge_url,
                sandbox_url=session.sandbox_urls[session.workspace],
                token=session.announce()["token"],
            )
            await play_customers(stage)
            await play_crm(stage)

    with StopRequest() as stop, demo_project() as folder, DevSession(folder) as session:
        project = Project(session)
        project.publish()
        run_with_services(play, session.settings)
        say("\nAll of it happened as told. To start a project of your own: genjin init")
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            say(f"The Temporal UI was at {session.stack.temporal_ui_url}. On a terminal, the demo stays up.")
            return
        print_addresses(session)
        program = shlex.quote(str(Path(sysconfig.get_path("scripts"), "genjin")))
        say(f"\nIn another terminal, try: cd {shlex.quote(str(folder))} && {program} list")
        say("Ctrl-C stops the demo.")
        with suppress(KeyboardInterrupt):
            project.follow(stop)
        note("Stopping...")
