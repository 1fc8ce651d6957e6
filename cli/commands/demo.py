"""Play some customers and a CRM event on local servers, and open the console on them.

WeCom is a sandbox, so nothing leaves this machine, and nothing is kept. On a terminal the demo stays up until
Ctrl-C, so that you can look around.
"""

import asyncio
import os
import shlex
import sys
import sysconfig
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import httpx
import typer

from adapters.services import Services
from cli.demo.batch import play_batch
from cli.demo.crm import play_crm
from cli.demo.crowd import play_crowd
from cli.demo.customers import play_customers
from cli.demo.project import demo_project
from cli.demo.stage import Stage
from cli.dev.serving import Project, print_addresses
from cli.dev.session import DevSession
from cli.dev.signals import StopRequest
from cli.output import note, say
from cli.project import run_with_services


def command(stay: Annotated[bool, typer.Option("--stay", help="Stay up even with no terminal.")] = False) -> None:
    on_a_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    with StopRequest() as stop, demo_project() as folder, DevSession(folder) as session:
        project = Project(session)
        project.publish()
        token = session.announce()["token"]
        run_with_services(lambda services: _play(services, session, token), session.settings)
        say("\nAll of it happened as told. To start a project of your own: genjin init")
        if not (stay or on_a_terminal):
            say("On a terminal, or with --stay, the demo stays up so that you can look at the console.")
            return
        print_addresses(session)
        program = shlex.quote(str(Path(sysconfig.get_path("scripts"), "genjin")))
        say(f"\nOpen the console's link, or in another terminal try: cd {shlex.quote(str(folder))} && {program} list")
        say("Ctrl-C stops the demo.")
        # With no screen, Python would start a text browser in this terminal.
        if on_a_terminal and (sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()):
            webbrowser.open(session.console_link())
        with suppress(KeyboardInterrupt):
            project.follow(stop)
        note("Stopping...")


async def _play(services: Services, session: DevSession, token: str) -> None:
    async with httpx.AsyncClient(timeout=30, trust_env=False) as http:
        sandbox_url = session.sandbox_urls[session.workspace]
        stage = Stage(services=services, http=http, bridge_url=session.bridge_url, sandbox_url=sandbox_url, token=token)

        async def tell_the_rest() -> None:
            await play_crm(stage)
            await play_batch(stage)
            say("\nA few dozen more customers are being played, for the console to show...")

        await play_customers(stage)
        await stage.wecom("configure", auto_tap=False)
        await asyncio.gather(tell_the_rest(), play_crowd(stage))
        await stage.wecom("configure", auto_tap=True)
