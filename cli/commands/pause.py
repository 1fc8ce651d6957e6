"""Stop a flow from starting, and hold the actions of its instances.

A trigger that comes during the pause starts nothing, then or later. Void rules still apply.
"""

from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.pausing import FlowName, WholeWorkspace, switch


def command(
    flow: FlowName = None,
    everything: WholeWorkspace = False,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    switch(flow, everything=everything, paused=True, workspace=workspace, as_json=as_json)
