"""Count a flow's instances by version and step, with split outcomes and refused triggers.

--since and --until choose instances by when they started, and refusals by when they happened.
"""

from pathlib import Path
from typing import Annotated

import typer

from adapters.mongo.catalog import Catalog
from adapters.mongo.filters import StatsFilter
from adapters.services import Services
from cli.filters import Filters, with_filters
from cli.options import DEFAULT_WORKSPACE, Json, Workspace
from cli.output import note, one_line, print_json, print_table, say
from cli.project import run_with_services
from cli.report.markup import percent
from cli.report.page import page
from cli.report.wording import describe_period, outcomes
from engine.reports.stats import ArmCounts, Funnel, Stats, flow_stats
from engine.wording import REFUSALS
from genjin.language.definition import Flow
from genjin.machine.state import STATUSES


@with_filters
def command(
    flow: Annotated[str, typer.Argument(metavar="FLOW", help="A published flow's name.")],
    filters: Filters[StatsFilter],
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write a page that draws the flow and counts.")
    ] = None,
    workspace: Workspace = DEFAULT_WORKSPACE,
    as_json: Json = False,
) -> None:
    async def read(services: Services) -> tuple[Stats, dict[int, Flow]]:
        stats = await flow_stats(services, workspace, flow, filters.read(services.settings, workspace))
        numbers = [funnel.version for funnel in stats.versions]
        return stats, {number: await services.get(Catalog).flow(workspace, flow, number) for number in numbers}

    stats, flows = run_with_services(read)
    if html:
        html.write_text(page(stats, flows), encoding="utf-8")
        note(f"Wrote {html}.")
    if as_json:
        print_json(stats)
    elif not html:
        _print(stats)


def _print(stats: Stats) -> None:
    say(f"{stats.flow}{' ' + one_line(stats.title) if stats.title else ''}: {describe_period(stats)}")
    for funnel in stats.versions:
        live = " (live)" if funnel.version == stats.live_version else ""
        say(f"\nVersion {funnel.version}{live}: {_listed({'started': funnel.instances} | funnel.statuses)}")
        if funnel.instances:
            _print_funnel(funnel)
    if stats.refused:
        say("\nTriggers that started nothing:")
        print_table((), [(count, reason, REFUSALS[reason]) for reason, count in stats.refused.items()], indent="  ")


def _print_funnel(funnel: Funnel) -> None:
    ends = [status for status in STATUSES if status != "running" and status in funnel.statuses]
    whole, before = funnel.instances, funnel.before_first_step
    steps = [("(start)", whole, before.get("running", 0), before)] if before else []
    steps += [(step.step, step.reached, step.now, step.ended) for step in funnel.steps]
    rows = [
        (name, reached, percent(reached, whole), now or None, *map(ended.get, ends))
        for name, reached, now, ended in steps
    ]
    print_table(("STEP", "REACHED", "OF ALL", "NOW", *map(str.upper, ends)), rows, indent="  ")
    if funnel.voided_by:
        say(f"  Voided by: {one_line(_listed(funnel.voided_by))}")
    for split in funnel.splits:
        say(f"\n  Split {one_line(split.step)}:")
        arms = [(arm.next, arm.share, arm.instances, _outcome(arm)) for arm in split.arms]
        print_table(("GOES TO", "SHARE", "INSTANCES", "OUTCOME"), arms, indent="  ")


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items())


def _outcome(arm: ArmCounts) -> str:
    return ", ".join(f"{count} {text} ({percent(count, arm.instances)})" for _, text, count in outcomes(arm))
