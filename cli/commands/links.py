"""Create and list contact codes and acquisition links.

A customer who adds an employee through one arrives with its state, which a flow reads as `event.state`.
"""

import re
from functools import partial
from typing import Annotated

import typer

from adapters.services import Services
from cli.filters import text_option
from cli.listing import Limit, print_listing
from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.output import note, print_json, say
from cli.project import operator, run_with_services
from engine.operations.links import LinkKind, create_link, list_links

command = typer.Typer()


@command.command("create")
def _create(
    state: Annotated[str, typer.Argument(help="The channel, such as spring-fair.")],
    employees: Annotated[
        list[str],
        typer.Option("--employee", metavar="ID", help="Whom customers add. Repeat it, or use commas, for more."),
    ],
    kind: Annotated[
        LinkKind, typer.Option(help="A QR code, which is free; or a paid link, which also reports the first reply.")
    ] = "code",
    name: Annotated[str, typer.Option(help="A name for people. Default: the state.")] = "",
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    """Create one, and print its address. A code's address is that of its QR image."""
    each = [employee for given in employees for employee in re.split("[,，]", given)]

    async def create(services: Services) -> None:
        link = await create_link(services, workspace, kind=kind, state=state, employees=each, name=name, by=operator())
        if as_json:
            print_json(link)
        else:
            say(link.url)
        app = services.settings.workspace(workspace).wecom
        if kind == "acquisition" and app and not app.acquisition_links:
            note(f"Set acquisition_links = true in [workspaces.{workspace}.wecom], and tick its callback in WeCom.")

    run_with_services(create)


@command.command("list")
def _list(
    state: Annotated[str | None, text_option("Only those with this state.", "--state", metavar="STATE")] = None,
    limit: Limit = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    """List those that genjin has created, oldest first."""

    async def show(services: Services) -> None:
        read_page = partial(list_links, services, workspace, state=state)
        await print_listing(read_page, ("state", "kind", "name", "employees", "url"), limit=limit, as_json=as_json)

    run_with_services(show)
