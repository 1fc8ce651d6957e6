"""Let a paused flow start again, and release its held actions."""

from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.pausing import FlowName, WholeWorkspace, switch


def command(
    flow: FlowName = None,
    everything: WholeWorkspace = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    switch(flow, everything=everything, paused=False, workspace=workspace, as_json=as_json)
