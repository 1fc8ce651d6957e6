"""List the live flows, or the versions of one."""

from typing import Annotated

import typer

from cli.filters import LARGEST_NUMBER
from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.output import note, print_json, print_table, say
from cli.project import run_with_services
from engine.reports.flows import FlowDetail, FlowSummary, list_flows, show_flow
from engine.results import to_the_second
from genjin.errors import InvalidInput


def command(
    flow: Annotated[str | None, typer.Argument(metavar="[FLOW]", help="Show this flow's versions.")] = None,
    version: Annotated[
        int | None, typer.Option(min=1, max=LARGEST_NUMBER, metavar="N", help="Print this version's YAML.")
    ] = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    if flow is None:
        if version:
            raise InvalidInput("--version needs a flow's name")
        flows = run_with_services(lambda services: list_flows(services, workspace))
        (print_json if as_json else _print_flows)(flows)
        return
    shown = run_with_services(lambda services: show_flow(services, workspace, flow, version))
    if as_json:
        print_json(shown)
    elif version:
        say(shown.source.replace("\r\n", "\n").removesuffix("\n"))
    else:
        _print_versions(shown)


def _state(flow: FlowSummary) -> str:
    return "paused" if flow.paused else "live"


def _print_flows(flows: list[FlowSummary]) -> None:
    if not flows:
        note("No flow is published in this workspace.")
        return
    rows = [
        (flow.flow, flow.version, _state(flow), flow.running, ", ".join(flow.trigger) or None, flow.title)
        for flow in flows
    ]
    print_table(("FLOW", "VERSION", "STATE", "RUNNING", "TRIGGER", "TITLE"), rows)


def _print_versions(flow: FlowDetail) -> None:
    rows = [
        (
            each.version,
            _state(flow) if each.version == flow.version else "",
            each.running,
            to_the_second(each.published_at),
            each.published_by,
        )
        for each in flow.versions
    ]
    print_table(("VERSION", "STATE", "RUNNING", "PUBLISHED", "BY"), rows)
