"""Options that several commands share: `as_json: Json = False, workspace: Workspace = DEFAULT_WORKSPACE`."""

import sys
from typing import Annotated

import typer

from genjin.errors import InvalidInput

DEFAULT_WORKSPACE = "default"


def _named(workspace: str | None) -> str | None:
    if workspace is not None and not workspace.strip():
        raise typer.BadParameter("a workspace's name cannot be empty")
    return workspace


Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Workspace = Annotated[str, typer.Option("--workspace", "-w", callback=_named, help="The workspace to act in.")]
OptionalWorkspace = Annotated[
    str | None,
    typer.Option("--workspace", "-w", callback=_named, help="The workspace to act in. Default: default."),
]
WorkspaceOfId = Annotated[
    str | None,
    typer.Option("--workspace", "-w", callback=_named, help="Default: that of the id, and with no id, default."),
]
AllWorkspaces = Annotated[
    bool, typer.Option("--all-workspaces", help="Every workspace, whether or not the settings list it.")
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before changing many.")]


def one_or_all(workspace: str | None, all_workspaces: bool) -> str | None:
    """The workspace that the two options choose. None means all."""
    if workspace and all_workspaces:
        raise typer.BadParameter("give --workspace or --all-workspaces, not both")
    return None if all_workspaces else workspace or DEFAULT_WORKSPACE


def confirm(question: str, *, yes: bool) -> None:
    """Return only if the person agrees, here or by `--yes`."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise InvalidInput(f"{question} Nothing was changed: add --yes to go ahead")
    typer.confirm(question, abort=True, err=True)
