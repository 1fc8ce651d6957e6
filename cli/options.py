"""Options that several commands share: `as_json: Json = False, workspace: Workspace = DEFAULT_WORKSPACE`."""

import sys
from typing import Annotated

import typer

from genjin.errors import InvalidInput

DEFAULT_WORKSPACE = "default"


def _named(workspace: str) -> str:
    if not workspace.strip():
        raise typer.BadParameter("a workspace's name cannot be empty")
    return workspace


Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Workspace = Annotated[str, typer.Option("--workspace", "-w", callback=_named, help="The workspace to act in.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before changing many.")]


def confirm(question: str, *, yes: bool) -> None:
    """Return only if the person agrees, here or by `--yes`."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise InvalidInput(f"{question} Nothing was changed: add --yes to go ahead")
    typer.confirm(question, abort=True, err=True)
